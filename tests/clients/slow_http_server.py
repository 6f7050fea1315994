"""Answers GET /SECONDS after that long. The argument is the port."""
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        time.sleep(float(self.path[1:]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


ThreadingHTTPServer.request_queue_size = 600
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
