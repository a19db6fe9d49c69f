"""A guessing game on OpenEnv's own server. It runs in a virtual environment of its own."""

import random
import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app
from pydantic import Field


class Guess(Action):
    number: int = Field(description="From 1 to 4.")


class Told(Observation):
    message: str


class Game(Environment):
    def reset(self, seed=None, greeting="Guess.", tries=99, **kwargs):
        self.secret, self.tries = random.Random(seed).randint(1, 4), tries
        return Told(message=greeting, metadata={"secret": self.secret})

    def step(self, action, **kwargs):
        if action.number == self.secret:
            return Told(message="Right.", reward=1.0, done=True)
        self.tries -= 1
        hint = "Higher." if action.number < self.secret else "Lower."
        return Told(message=hint, reward=-0.125, done=not self.tries)

    @property
    def state(self):
        return State()


uvicorn.run(create_app(Game, Guess, Told), host="127.0.0.1", port=int(sys.argv[1]))
