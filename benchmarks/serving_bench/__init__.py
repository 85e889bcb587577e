"""serving_bench beside wrk, hey, requests and grpcio."""
