module kerolox/tests/amqp

go 1.27

require github.com/rabbitmq/amqp091-go v1.17.0
