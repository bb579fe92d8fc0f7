"""What happens in production, and what a developer then does on the copy."""

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.test import Client

from .models import Customer, Order, Product

PASSWORD = "for staging"


def fill(canary):
    """Prints the hash that the job is to set."""
    manager = User.objects.create_superuser(canary, f"{canary}@shop.test", "the real password")
    Client().force_login(manager)
    product = Product.objects.create(title="Tea")
    customers = Customer.objects.bulk_create(
        Customer(manager=manager, name=f"{canary} {n}", email=f"{canary}{n}@mail.test")
        for n in range(500)
    )
    orders = Order.objects.bulk_create(Order(customer=each, quantity=1) for each in customers * 2)
    product.order_set.add(*orders)
    print(make_password(PASSWORD))


def use():
    client, user = Client(), User.objects.get()
    credentials = {"username": user.username, "password": PASSWORD}
    assert client.post("/admin/login/", credentials).status_code == 302
    customer, order = Customer.objects.latest("id"), Order.objects.latest("id")
    assert customer.name in client.get("/admin/shop/customer/").text
    assert customer.email in client.get(f"/admin/shop/customer/{customer.id}/change/").text
    assert client.get(f"/admin/shop/order/{order.id}/change/").status_code == 200

    form = {"manager": user.id, "name": "New", "email": "new@example.com"}
    assert client.post("/admin/shop/customer/add/", form).status_code == 302
    added = Customer.objects.get(name="New")
    assert added.id > customer.id
    form = {"customer": added.id, "products": [Product.objects.get().id], "quantity": 2}
    assert client.post("/admin/shop/order/add/", form).status_code == 302
    assert added.order_set.get().products.count() == 1
