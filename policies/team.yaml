# One team's policy, over the organisation's baseline. It inherits all that it does not say.
version: 1
extends: baselines/organisation.yaml
workspace: /srv/payments

deny:
  - path: /ledger/
    reason: customers' transactions

host_reads: [/usr/include]  # Less than the baseline allows. More would be an error.

callers:
  - {name: payments, socket: /run/gatewayd/payments/gateway.sock}
