# A record as v1alpha1 stores it in mid-teardown. Never edit it: later releases must still read it.
apiVersion: teardown.dev/v1alpha1
kind: Teardown
metadata:
  name: test.$uid
  labels: {teardown.dev/policy: test, teardown.dev/subject-uid: "$uid"}
spec:
  policy: test
  policyGeneration: 1
  subject: {apiVersion: example.com/v1, kind: Shop, namespace: $namespace, name: a, uid: "$uid"}
  steps:
  - name: orders
    waitFor: {objects: [{apiVersion: example.com/v1, kind: Order, all: true}]}
  - name: regions
    timeout: 1h
    delete: {objects: [{inventory: {entries: object.spec.regions}}]}
  inventories:
    "bbc28374e2d5a5cc": /Td6WFoAAATm1rRGAgAhARAAAACocI6GAQAsW1siZXhhbXBsZS5jb20iLCJSZWdpb24iLCIiLHsiIjpbInBpbm5lZCJdfV1dAAAAAEEBukbK8hN5AAFFLR5SV+gftvN9AQAAAAAEWVo=
status:
  phase: Running
  reason: WaitingForObjects
  startedAt: "2026-01-01T00:00:00.000Z"
  suspendedAt: "2026-01-01T00:00:02.000Z"
  steps:
  - {name: orders, state: Done, remaining: 0, startedAt: "2026-01-01T00:00:00.000Z"}
  - {name: regions, state: Running, remaining: 1, startedAt: "2026-01-01T00:00:01.000Z"}
