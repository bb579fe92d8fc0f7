from django.contrib.auth.models import User
from django.db import models


class Product(models.Model):
    title = models.CharField(max_length=40, unique=True)


class Customer(models.Model):
    manager = models.ForeignKey(User, models.PROTECT)
    name = models.CharField(max_length=40)
    email = models.EmailField(unique=True)

    def __str__(self):
        return self.name


class Order(models.Model):
    customer = models.ForeignKey(Customer, models.CASCADE)
    products = models.ManyToManyField(Product)
    quantity = models.PositiveIntegerField()
