"""The limits on a request. Unless a comment says otherwise, passing one is RESOURCE_EXHAUSTED."""

MAX_ID_CHARACTERS = 256
# A setting may lower this limit but not raise it, so that any server can replay any record.
MAX_TEXT_CHARACTERS = 1024
# The columns of one batch, counting those that the model does not know.
MAX_BATCH_COLUMNS = 20_000
# A caller who asks for more options gets this many.
MAX_RECOURSE_OPTIONS = 100
# A request up to this size does not count as bytes in flight, so large ones cannot keep it out.
SMALL_REQUEST_BYTES = 4096

# The rest are defaults, which settings can change.
MAX_BATCH_ROWS = 5000
# The most that a gRPC client accepts by default. It applies to both requests and answers.
MAX_MESSAGE_BYTES = 4 * 1024 * 1024
MAX_PENDING = 20_000
MAX_STREAMS = 256
MAX_BYTES_IN_FLIGHT = 8 * 1024 * 1024
