"""serving_bench beside wrk, hey, requests, grpcio, tritonclient, aiperf and guidellm."""
