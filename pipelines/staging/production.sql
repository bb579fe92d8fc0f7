-- A made-up shop with a thousand customers.
CREATE TABLE customers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name VARCHAR(40) NOT NULL,
    email VARCHAR(60) NOT NULL UNIQUE CHECK (email LIKE '%@%'),
    password_hash TEXT NOT NULL
);
CREATE TABLE products (id INTEGER PRIMARY KEY, title TEXT NOT NULL);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    product_id INTEGER NOT NULL REFERENCES products,
    placed DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE INDEX orders_by_customer ON orders (customer_id);
CREATE VIEW order_counts AS
    SELECT name, count(*) AS orders FROM customers JOIN orders ON customer_id = customers.id
    GROUP BY customers.id;

WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000)
INSERT INTO customers
SELECT 7000000 + n, 'Customer ' || n, 'customer' || n || '@mail.test', hex(randomblob(16)) FROM numbers;
INSERT INTO products VALUES (1, 'Tea'), (2, 'Coffee'), (3, 'Cocoa');
INSERT INTO orders (customer_id, product_id) SELECT customers.id, products.id FROM customers, products;
