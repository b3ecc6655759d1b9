"""What applications do with pika, as scenarios that all run at once."""

from argparse import ArgumentParser

import bad_input
import beyond_rabbitmq
import consuming
import dead_letters
import publishing
import queues
import refusals
import routing
from stage import play, scenarios_of

parser = ArgumentParser(description=__doc__)
parser.add_argument("url")
parser.add_argument("words", nargs="*", help="run only the scenarios with one of these in their module.name")
parser.add_argument("--rabbitmq", action="store_true", help="leave out what only Kerolox does; needs a vhost `other`")
options = parser.parse_args()

modules = [routing, queues, publishing, consuming, dead_letters, refusals, bad_input]
chosen = {
    name: scenario
    for module in modules + ([] if options.rabbitmq else [beyond_rabbitmq])
    for name, scenario in scenarios_of(module).items()
    if not options.words or any(word in name for word in options.words)
}
play(options.url, chosen)
