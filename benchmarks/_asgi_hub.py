"""A push hub mounted in FastAPI under uvicorn. It prints its URL as `hci serve` does."""

import argparse

import uvicorn
from fastapi import FastAPI

import hci
from hci.hub.listener import create_listening_socket
from hci.protocol import MIN_FPS

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--min-fps", type=float, default=MIN_FPS)
    app, listener = FastAPI(), create_listening_socket("127.0.0.1", 0)
    app.mount("/hci", hci.create_asgi_app(min_fps=parser.parse_args().min_fps))
    print(f"Serving at ws://127.0.0.1:{listener.getsockname()[1]}/hci/ws", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
