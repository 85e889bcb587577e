# @package _global_
# The house-price pipeline that ships inside paddle-serving-server.
# examples/uci.yaml names its folder, and the model and log line that serving_check holds it to.
endpoints:
  - pipeline+grpc://127.0.0.1:9998
  - pipeline+http://127.0.0.1:18082/uci
fetch: [price]
data:
  samples:
    - x: 0.0137, -0.1136, 0.2553, -0.0692, 0.0582, -0.0727, -0.1583, -0.0584, 0.6283, 0.4919, 0.1856, 0.0795, -0.0332
server:
  example: uci
  command: web_service.py config_{device}.yml
