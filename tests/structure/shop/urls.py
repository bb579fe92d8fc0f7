from django.contrib import admin
from django.urls import path

from .models import Customer, Order, Product

admin.site.register([Customer, Order, Product])
urlpatterns = [path("admin/", admin.site.urls)]
