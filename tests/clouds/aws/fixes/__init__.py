"""Places where moto is made to answer as AWS does. Every module here is loaded at start.

Use `call.handles`, which costs nothing until its call arrives. Import a moto service only inside a handler: each
import slows every start of the stand-in.
"""
