"""The stated limits. Past any of them a request gets RESOURCE_EXHAUSTED."""

MAX_ID_CHARACTERS = 256
# A setting may lower this one but not raise it: every record must be readable by every server.
MAX_TEXT_CHARACTERS = 1024

# The rest are the defaults of settings.
MAX_BATCH_ROWS = 5000
# What a gRPC client receives by default. It holds for requests and for answers.
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_PENDING = 20_000
