"""Servers on loopback: one that speaks vLLM's protocol over a real model, and a scripted one."""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import peft
import torch
from transformers import AutoModelForCausalLM


@contextmanager
def serving(answer):
    """Serves `answer(path, body, headers)`, which gives a status, a body and maybe headers.

    A body is text, bytes, a value for JSON, or an iterator of bytes that drip.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self.path, json.loads(sent or "null"), self.headers)
            if not isinstance(body, bytes | Iterator):
                body = (body if isinstance(body, str) else json.dumps(body)).encode()
            length = {"Content-Length": len(body)} if isinstance(body, bytes) else {}
            self.send_response(status)
            for name, value in (length | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.writelines([body] if length else body)

        do_GET = do_POST

        def log_message(self, *args):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

        def handle_error(self, *args):
            if not isinstance(sys.exception(), ConnectionError):  # a client may give up
                super().handle_error(*args)

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def error(status, message):
    return status, {"error": {"message": message, "code": status}}


class LikeVLLM:
    """The routes and fields that the client uses, on plain transformers and PEFT.

    `skew` scales the logits, to stand for a server that computes differently from the trainer.
    """

    # One for all: two `from_pretrained` at once leave transformers unable to tie weights.
    _lock = threading.Lock()

    def __init__(self, folder, skew=1.0, tells_odds=True):
        self.folder, self.skew, self.tells_odds = folder, skew, tells_odds
        self.adapters, self.paths, self.asked = {}, [], []

    def __call__(self, path, body, headers):
        with self._lock, torch.no_grad():
            return getattr(self, path.removeprefix("/v1/"))(body)

    def models(self, body):
        return 200, {"object": "list", "data": [{"id": self.folder}]}

    def load_lora_adapter(self, body):
        if body["lora_name"] in self.adapters:
            return error(400, "The lora adapter has already been loaded.")
        base = AutoModelForCausalLM.from_pretrained(self.folder)
        self.adapters[body["lora_name"]] = peft.PeftModel.from_pretrained(
            base, body["lora_path"]
        ).eval()
        self.paths.append(body["lora_path"])
        return 200, "Success"

    def unload_lora_adapter(self, body):
        del self.adapters[body["lora_name"]]
        return 200, "Success"

    def completions(self, body):
        if body["model"] not in self.adapters:
            return error(404, f"The model `{body['model']}` does not exist.")
        self.asked.append(body)
        model, ids, logprobs = self.adapters[body["model"]], [], []
        stop = set(body.get("stop_token_ids", ()))
        generator = torch.Generator().manual_seed(body["seed"])
        while len(ids) < body["max_tokens"] and not stop & set(ids):
            logits = self.skew * model(torch.tensor([body["prompt"] + ids])).logits[0, -1]
            if allowed := body.get("allowed_token_ids"):
                logits = torch.full_like(logits, -torch.inf).index_copy(
                    0, torch.tensor(allowed), logits[allowed]
                )
            processed = torch.log_softmax(logits / (body["temperature"] or 1), 0)
            drawn = (
                torch.multinomial(processed.exp(), 1, generator=generator)
                if body["temperature"]
                else logits.argmax()
            )
            ids.append(drawn.item())
            logprobs.append(processed[ids[-1]].item())
        choice = {
            "token_ids": ids if body.get("return_token_ids") else None,
            "logprobs": None if body.get("logprobs") is None else {"token_logprobs": logprobs},
            "finish_reason": "stop" if ids[-1] in stop else "length",
        }
        if self.tells_odds and body.get("return_tokens_as_token_ids"):
            top = {f"token_id:{token}": processed[token].item() for token in allowed}
            choice["logprobs"]["top_logprobs"] = [top]
        return 200, {"choices": [choice]}


def chat(text, finish="stop"):
    return 200, {
        "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": finish}]
    }
