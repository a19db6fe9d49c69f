"""The tools of an MCP server."""

import json
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from anyio.from_thread import start_blocking_portal

from mage_pl import ConfigError, RunError, Tool
from mage_pl.support import import_extra, unknown

_ANSWER_SECONDS = 60.0


@dataclass(kw_only=True)
class McpServer:
    """One server. It serves all episodes at once, so its tools should keep no state.

    Args:
        url: Of a server that is running.
        command: Starts one that speaks on its standard input and output.
        env: Variables for that command.
        only: The tools to offer; null for all.
    """

    url: str | None = None
    command: list[str] | None = None
    env: dict[str, str] = field(default_factory=dict)
    only: list[str] | None = None

    def __post_init__(self) -> None:
        if bool(self.url) == bool(self.command):
            raise ConfigError("an MCP server needs either a `url` or a `command`")
        self._held, self._lock = ExitStack(), threading.RLock()
        self._open: tuple[Any, Any] | None = None

    def tools(self) -> list[Tool]:
        try:
            (portal, client), listed, cursor = self._connection(), list[Any](), None
            while cursor or not listed:
                page = portal.call(partial(client.list_tools, cursor=cursor))
                listed, cursor = listed + page.tools, page.next_cursor
                if not page.tools:
                    break
        except ConfigError:
            raise
        except Exception as error:
            self.close()
            raise ConfigError(f"data.env.mcp: a server gave no tools: {_root(error)}") from None
        known = {tool.name: tool for tool in listed}
        for name in self.only or ():
            if name not in known:
                raise ConfigError(f"data.env.mcp: {unknown('tool', name, known)}")
        wanted = (known[name] for name in self.only or known)
        return [Tool(t.name, t.description or "", json.dumps(t.input_schema)) for t in wanted]

    def call(self, name: str, seconds: float, /, **arguments: Any) -> str:
        mcp, opened = import_extra("mcp", "tools"), None
        try:
            portal, client = opened = self._connection()
            result = portal.call(client.call_tool, name, arguments, 2 * seconds)
        except Exception as error:
            if isinstance(error, mcp.MCPError) and error.code != mcp.types.CONNECTION_CLOSED:
                raise
            with self._lock:  # the next call connects anew
                if self._open is opened:
                    self.close()
            raise RunError(f"an MCP server failed: {_root(error)}") from None
        text = "\n".join(block.text for block in result.content if block.type == "text")
        if result.is_error:
            raise ValueError(text)
        return text or json.dumps(result.structured_content)

    def close(self) -> None:
        with self._lock, suppress(Exception):  # a server that has died is closed too
            self._open = None
            self._held.close()

    def _connection(self) -> tuple[Any, Any]:
        mcp = import_extra("mcp", "tools")
        with self._lock:
            if self._open is None:
                server = self.url
                if self.command:
                    program, *args = self.command
                    started = mcp.StdioServerParameters(command=program, args=args, env=self.env)
                    server = mcp.stdio_client(started, errlog=sys.__stderr__)
                portal = self._held.enter_context(start_blocking_portal())
                client = mcp.Client(server, read_timeout_seconds=_ANSWER_SECONDS)
                entered = self._held.enter_context(portal.wrap_async_context_manager(client))
                self._open = portal, entered
            return self._open


def _root(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"
