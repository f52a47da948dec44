"""Which workload operates a kind, a finalizer, a volume or a load balancer.

Kubernetes records none of this, so the answer is inferred, and always comes with its evidence.
`workloads` says what runs and `rights` what it may do, `evidence` weighs the candidates, `finder`
chooses among them, and `duties` goes the other way, from a workload to what it operates.
"""
