"""The parameter server: messages, algorithms, the round coordinator and its sockets."""
