"""Files of change events that Debezium or Datastream wrote."""
