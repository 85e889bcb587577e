# What `server.example=uci` stands for. These are defaults, which any truth.* or expect.log replaces.
folder: env_check/simple_web_service  # inside the package paddle_serving_server
model: uci_housing_model
log_on_cpu: [MKLDNN is enabled]
