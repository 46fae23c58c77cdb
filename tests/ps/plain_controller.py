"""A controller that follows docs/protocol.md with pyzmq, msgpack and NumPy alone.

    python plain_controller.py URL SITE TRAIN.npz TEST.npz

Each file holds `features` and `power`, as `risfleet dataset` writes them for the channel observation.
"""

import sys
import zlib
from itertools import pairwise

import msgpack
import numpy as np
import zmq


def vector(data):
    return np.frombuffer(data, "<f4").copy()


def varint(data, at):
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return value, at


def fields(data, number):
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key % 8 == 2:
            if key // 8 == number:
                yield data[at : at + value]
            at += value


def onnx_weights(model):
    return vector(b"".join(next(fields(tensor, 9)) for tensor in fields(next(fields(model, 7)), 5)))


class PlainController:
    def __init__(self, site, train, test):
        self.site = site
        self.features, self.labels = train["features"], train["power"].argmax(axis=1)
        self.test_features, self.test_power = test["features"], test["power"]

    def layers(self, weights):
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.plan["sizes"])]
        ends = np.cumsum([rows * columns for rows, columns in shapes])
        return [part.reshape(shape) for part, shape in zip(np.split(weights, ends[:-1]), shapes, strict=True)]

    def forward(self, weights, features):
        *hidden, last = self.layers(weights)
        values = [features]
        for layer in hidden:
            values.append(np.maximum(values[-1] @ layer[:-1] + layer[-1], 0))
        return values, values[-1] @ last[:-1] + last[-1]

    def descend(self, weights, rng, step):
        """One step on a new batch, in place. Returns the loss from before it."""
        size, count = self.plan["local"]["batch_size"], len(self.labels)
        rows = np.arange(count) if size == "all" else rng.integers(count, size=size)
        values, scores = self.forward(weights, self.features[rows])
        scores -= scores.max(axis=1, keepdims=True)
        log_chances = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
        targets = np.eye(scores.shape[1], dtype=np.float32)[self.labels[rows]]
        error = (np.exp(log_chances) - targets) / len(rows)
        for layer, inputs in zip(self.layers(weights)[::-1], values[::-1], strict=True):
            gradient = np.vstack([inputs.T @ error, error.sum(axis=0)])
            error = error @ layer[:-1].T * (inputs > 0)
            layer -= step * gradient
        return float(-(log_chances * targets).sum(axis=1).mean())

    def rng(self, request):
        return np.random.default_rng([self.plan["seed"], zlib.crc32(self.site.encode()), request["round"]])

    def describe(self, _):
        return {
            "kind": "description",
            "site": self.site,
            "observation": "channel",
            "feature_count": self.features.shape[1],
            "pattern_names": [str(index) for index in range(self.test_power.shape[1])],
            "train_samples": len(self.features),
            "test_samples": len(self.test_features),
        }

    def prepare(self, request):
        self.plan = request
        return {"kind": "ready"}

    def train(self, request):
        weights, rng, reply = vector(request["weights"]), self.rng(request), {"kind": "update"}
        for number in range(1, self.plan["local"]["local_steps"] + 1):
            loss = self.descend(weights, rng, request["step"])
            if number == 1 and request.get("report_loss"):
                reply["loss"] = loss
            if number == request.get("snapshot_step"):
                reply["snapshot"] = weights.tobytes()
        if "dual" in request:
            reply["dual"] = float(
                request["dual"] * np.exp(request["dual_step"] * self.descend(weights, rng, 0))
            )
        return reply | {"weights": weights.tobytes()}

    def measure(self, request):
        return {"kind": "loss", "loss": self.descend(vector(request["weights"]), self.rng(request), 0)}

    def tune(self, request):
        values = np.hstack(self.forward(vector(request["weights"]), self.features)[0])
        return {
            "kind": "tuned",
            "global_ranges": {"low": values.min(0).tolist(), "high": values.max(0).tolist()},
        }

    def evaluate(self, request):
        choices = self.forward(onnx_weights(request["model"]), self.test_features)[1].argmax(axis=1)
        right = self.test_power[np.arange(len(choices)), choices] >= self.test_power.max(axis=1) * 0.99999
        return {"kind": "evaluation", "score": {"accuracy": float(right.mean())}}

    def replies(self, payload):
        """What to send back, or None after `stop`. No work here lasts long enough to need `busy`."""
        exchange = 0
        try:
            _, exchange, request = msgpack.unpackb(payload)
            if request["kind"] in ("ping", "stop"):
                return [] if request["kind"] == "ping" else None
            reply = getattr(self, request["kind"])(request)
        except (ValueError, KeyError, AttributeError) as error:
            reply = {"kind": "failure", "error": repr(error)[:4096]}
        return [msgpack.packb([1, exchange, reply])]

    def run(self, url, patience_s=60):
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.probe_router = socket.immediate = 1
            socket.heartbeat_ivl, socket.heartbeat_timeout, socket.rcvhwm, socket.linger = 2500, 10000, 0, 0
            socket.sndtimeo = 1000 * patience_s
            socket.connect(url)
            while socket.poll(1000 * patience_s) and (replies := self.replies(socket.recv())) is not None:
                for reply in replies:
                    socket.send(reply)


if __name__ == "__main__":
    url, site, train, test = sys.argv[1:]
    PlainController(site, np.load(train), np.load(test)).run(url)
