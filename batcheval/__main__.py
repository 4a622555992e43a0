"""Where the `batcheval` command starts."""

import signal

# Until the command has set its own handler, Ctrl-C would give a traceback from within an import.
if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)

from batcheval.cli.main import main

if __name__ == "__main__":
    main()
