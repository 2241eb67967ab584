from gatewayd.cli import program

raise SystemExit(program())
