"""The outputs that a task has when it starts the server."""

from runner import Output

SERVER_OUTPUTS = {
    "server_stdout": Output("server.stdout.log", "The server's standard output.", optional=True),
    "server_stderr": Output("server.stderr.log", "The server's standard error.", optional=True),
    "server_logs": Output("server_logs/", "What it added to its own log files.", optional=True),
}
