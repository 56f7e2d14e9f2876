"""`condor_workers`: a job's workers and letters, for a program in any language."""

import argparse
import json
import math
import sys
import time

from gridcondor.workers.post import WAIT_SECONDS, ChirpPost, Letter, Refused


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("condor_workers", description="Ask this job's Shadow for workers.")
    verbs = parser.add_subparsers(dest="verb", required=True)
    request = verbs.add_parser("request", help="have COUNT workers of a class, and print their job ids")
    request.add_argument("count", type=int)
    request.add_argument("worker_class", metavar="class", nargs="?", default="default")
    verbs.add_parser("dismiss", help="remove a worker").add_argument("address")
    send = verbs.add_parser("send", help="send TEXT, or standard input; exit 1 if the recipient has gone")
    send.add_argument("address")
    send.add_argument("text", nargs="?")
    receive = verbs.add_parser("receive", help="print the letter after NUMBER; exit 1 if none comes in time")
    receive.add_argument("after", metavar="number", type=int, nargs="?", default=0)
    receive.add_argument("--timeout", type=int, default=math.inf, metavar="SECONDS")
    receive.add_argument("--json", action="store_true", help="one line, with all that is known")
    verbs.add_parser("serve", help="run the tasks of a PoolExecutor")
    return parser


def _next_letter(post: ChirpPost, after: int, timeout: float) -> Letter | None:
    deadline = time.monotonic() + timeout
    while True:
        wait = min(max(deadline - time.monotonic(), 0), WAIT_SECONDS)
        if (letters := post.receive(after, math.ceil(wait))) or time.monotonic() >= deadline:
            return letters[0] if letters else None


def _print(letter: Letter, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(letter._replace(data=letter.data.decode(errors="surrogateescape"))._asdict()))  # type: ignore[arg-type]
    else:
        rest = letter.data or str(letter.about.get("Reason", "")).encode()
        line = f"{letter.number} {letter.type} {letter.sender} ".encode() + rest
        sys.stdout.buffer.write(line.removesuffix(b"\n") + b"\n")


def _carry_out(order: argparse.Namespace) -> int:
    if order.verb == "serve":
        from gridcondor.workers.serving import serve

        return serve()
    post = ChirpPost()
    if order.verb == "request":
        print(*post.request(order.worker_class, order.count))
    elif order.verb == "dismiss":
        post.dismiss(order.address)
    elif order.verb == "send":
        data = sys.stdin.buffer.read() if order.text is None else order.text.encode(errors="surrogateescape")
        return 0 if post.send(order.address, data) else 1
    elif letter := _next_letter(post, order.after, order.timeout):
        _print(letter, as_json=order.json)
    else:
        return 1
    return 0


def main() -> int:
    try:
        return _carry_out(_parser().parse_args())
    except (Refused, OSError) as error:
        print(f"condor_workers: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
