# @package _global_
# Four running C++ servers of Paddle's IMDB sentiment model, and the files that come with it.
endpoints:
  - general+brpc://127.0.0.1:9292
  - general+brpc://127.0.0.1:9293
  - general+brpc://127.0.0.1:9294
  - general+brpc://127.0.0.1:9295
fetch: [prediction]
data:
  in: test_data/part-0
  vocab: imdb.vocab
