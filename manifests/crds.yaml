# Generated from the API types by `make manifests`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teardownpolicies.teardown.dev
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  group: teardown.dev
  scope: Cluster
  names:
    kind: TeardownPolicy
    plural: teardownpolicies
    singular: teardownpolicy
    shortNames:
    - tdp
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Subject
      type: string
      jsonPath: .spec.subject.kind
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Guarded
      type: integer
      jsonPath: .status.subjects.guarded
    - name: Held
      type: integer
      jsonPath: .status.subjects.held
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: What must happen, and in what order, when an object is deleted.
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              subject:
                type: object
                properties:
                  apiVersion:
                    description: The subjects' group and version.
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                  kind:
                    description: The subjects' kind.
                    type: string
                    maxLength: 63
                    pattern: ^[A-Za-z][-A-Za-z0-9]*$
                  labelSelector:
                    type: object
                    properties:
                      matchLabels:
                        description: Labels that must all be present.
                        type: object
                        maxProperties: 32
                        additionalProperties:
                          type: string
                          maxLength: 4096
                          nullable: true
                        nullable: true
                        x-kubernetes-validations:
                        - rule: self.all(key, dyn(self[key]) != null)
                          message: a value is null; `teardown validate` gives the
                            line
                          messageExpression: '''a value is null in %s; `teardown validate`
                            gives the line''.format([self])'
                      matchExpressions:
                        description: Requirements that must all hold.
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              description: The label's key.
                              type: string
                              maxLength: 4096
                              minLength: 1
                            operator:
                              description: How the key relates to `values`.
                              enum: &id001
                              - DoesNotExist
                              - Exists
                              - In
                              - NotIn
                              type: string
                            values:
                              description: Values, for In and NotIn.
                              type: array
                              items:
                                type: string
                                maxLength: 4096
                              maxItems: 64
                          required: &id002
                          - key
                          - operator
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - rule: 'size(dyn(self)) - 2 - (has(self.values) ? 1 : 0)
                              == 0'
                            message: a field is unknown or null; the fields here are
                              key, operator, values; `teardown validate` gives the
                              line
                            messageExpression: '''a field is unknown or null in %s;
                              the fields here are key, operator, values; `teardown
                              validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                              dyn([self] + [self])})[0]])'
                        maxItems: 32
                        nullable: true
                    description: Govern only these.
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - rule: 'size(dyn(self)) - 0 - (has(self.matchLabels) ? 1 : 0)
                        - (has(self.matchExpressions) ? 1 : 0) == 0'
                      message: a field is unknown or null; the fields here are matchLabels,
                        matchExpressions; `teardown validate` gives the line
                      messageExpression: '''a field is unknown or null in %s; the
                        fields here are matchLabels, matchExpressions; `teardown validate`
                        gives the line''.format([dyn(google.protobuf.Value{list_value:
                        dyn([self] + [self])})[0]])'
                    nullable: true
                  when:
                    type: string
                    maxLength: 4096
                    minLength: 1
                    description: CEL that must be true of `subject`.
                    nullable: true
                required:
                - apiVersion
                - kind
                description: Whose deletion this policy governs.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) - 2 - (has(self.labelSelector) ? 1 : 0) -
                    (has(self.when) ? 1 : 0) == 0'
                  message: a field is unknown or null; the fields here are apiVersion,
                    kind, labelSelector, when; `teardown validate` gives the line
                  messageExpression: '''a field is unknown or null in %s; the fields
                    here are apiVersion, kind, labelSelector, when; `teardown validate`
                    gives the line''.format([dyn(google.protobuf.Value{list_value:
                    dyn([self] + [self])})[0]])'
              inUseBy:
                description: No step starts while one of these refers to the subject.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The referrers' group and version.
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                    kind:
                      description: The referrers' kind.
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z][-A-Za-z0-9]*$
                    references:
                      type: string
                      maxLength: 4096
                      minLength: 1
                      description: CEL on `object`, yielding `name` or `namespace/name`,
                        or a list of them. For a built-in kind it may be left out,
                        and every field that Kubernetes defines counts.
                      nullable: true
                  required:
                  - apiVersion
                  - kind
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: 'size(dyn(self)) - 2 - (has(self.references) ? 1 : 0) ==
                      0'
                    message: a field is unknown or null; the fields here are apiVersion,
                      kind, references; `teardown validate` gives the line
                    messageExpression: '''a field is unknown or null in %s; the fields
                      here are apiVersion, kind, references; `teardown validate` gives
                      the line''.format([dyn(google.protobuf.Value{list_value: dyn([self]
                      + [self])})[0]])'
                maxItems: 32
                nullable: true
              whileInUse:
                description: Hold (default) accepts a DELETE and waits; Deny refuses
                  it.
                enum:
                - Deny
                - Hold
                type: string
                nullable: true
              trigger:
                description: 'OnDelete (default), or BeforeDelete: a plain DELETE
                  is refused, and the annotation teardown.dev/requested runs the steps
                  and then deletes the subject.'
                enum:
                - BeforeDelete
                - OnDelete
                type: string
                nullable: true
              guardAt:
                description: 'Controller (default), or Admission: where the server
                  has MutatingAdmissionPolicy, it adds the finalizer as the object
                  is created.'
                enum:
                - Admission
                - Controller
                type: string
                nullable: true
              expire:
                type: object
                properties:
                  after:
                    description: 'How long after its creation: a duration such as
                      24h, or a template for one.'
                    type: string
                    maxLength: 4096
                    minLength: 1
                  notice:
                    description: How long before the deletion an Event warns of it.
                      Default 1h.
                    type: string
                    maxLength: 32
                    pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))+$
                    nullable: true
                required:
                - after
                description: Delete each subject when it reaches an age.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) - 1 - (has(self.notice) ? 1 : 0) == 0'
                  message: a field is unknown or null; the fields here are after,
                    notice; `teardown validate` gives the line
                  messageExpression: '''a field is unknown or null in %s; the fields
                    here are after, notice; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                    dyn([self] + [self])})[0]])'
              onOrphan:
                enum:
                - Deny
                - Run
                description: Deny (default, with steps) refuses `--cascade=orphan`;
                  Run runs the steps even so.
                type: string
                nullable: true
              steps:
                description: What to do, each step after the one above it unless it
                  says otherwise.
                x-kubernetes-validations:
                - rule: self.all(a, self.exists_one(b, b.name == a.name))
                  message: two steps have the same name
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Unique within the policy.
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    when:
                      type: string
                      maxLength: 4096
                      minLength: 1
                      description: CEL on `subject`. False skips the step.
                      nullable: true
                    after:
                      type: array
                      items:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      maxItems: 64
                      description: 'The steps that must finish first. Default: the
                        one above. [] for none.'
                      nullable: true
                    cluster:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: 'A key of `clusters`. Default: the home cluster.'
                      nullable: true
                    timeout:
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))+$
                      description: How long the step may take, such as 10m.
                    onTimeout:
                      description: Hold (default) keeps waiting; Continue moves on.
                      enum:
                      - Continue
                      - Hold
                      type: string
                    delete:
                      type: object
                      properties:
                        objects:
                          description: The objects that the step acts on.
                          type: array
                          items:
                            type: object
                            properties:
                              apiVersion:
                                type: string
                                maxLength: 317
                                pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                description: The objects' group and version.
                              kind:
                                type: string
                                maxLength: 63
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                description: The objects' kind.
                              kinds:
                                enum: &id003
                                - All
                                - Custom
                                description: 'For `delete`, instead of a kind: All
                                  kinds in one namespace, or the Custom ones.'
                                type: string
                                nullable: true
                              namespace:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: 'A template. Default: the subject''s
                                  own; for a Namespace, itself.'
                                nullable: true
                              allNamespaces:
                                description: Look in every namespace.
                                type: boolean
                              name:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: Select the object of this name; a template.
                                nullable: true
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present.
                                    type: object
                                    maxProperties: 32
                                    additionalProperties:
                                      type: string
                                      maxLength: 4096
                                      nullable: true
                                    nullable: true
                                    x-kubernetes-validations:
                                    - rule: self.all(key, dyn(self[key]) != null)
                                      message: a value is null; `teardown validate`
                                        gives the line
                                      messageExpression: '''a value is null in %s;
                                        `teardown validate` gives the line''.format([self])'
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                          maxLength: 4096
                                          minLength: 1
                                        operator:
                                          description: How the key relates to `values`.
                                          enum: *id001
                                          type: string
                                        values:
                                          description: Values, for In and NotIn.
                                          type: array
                                          items:
                                            type: string
                                            maxLength: 4096
                                          maxItems: 64
                                      required: *id002
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - rule: 'size(dyn(self)) - 2 - (has(self.values)
                                          ? 1 : 0) == 0'
                                        message: a field is unknown or null; the fields
                                          here are key, operator, values; `teardown
                                          validate` gives the line
                                        messageExpression: '''a field is unknown or
                                          null in %s; the fields here are key, operator,
                                          values; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                          dyn([self] + [self])})[0]])'
                                    maxItems: 32
                                    nullable: true
                                description: Select by labels. Keys and values are
                                  templates.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 0 - (has(self.matchLabels)
                                    ? 1 : 0) - (has(self.matchExpressions) ? 1 : 0)
                                    == 0'
                                  message: a field is unknown or null; the fields
                                    here are matchLabels, matchExpressions; `teardown
                                    validate` gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are matchLabels, matchExpressions;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                                nullable: true
                              where:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: CEL that must be true of each `object`.
                                nullable: true
                              all:
                                description: Says that every object of the kind is
                                  meant.
                                type: boolean
                              inventory:
                                type: object
                                properties:
                                  entries:
                                    description: CEL on `object`, yielding a list
                                      of {group or apiVersion, kind, namespace, name}.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                  from:
                                    type: object
                                    properties:
                                      apiVersion:
                                        description: The group and version of the
                                          object.
                                        type: string
                                        maxLength: 317
                                        pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                      kind:
                                        description: The kind of the object.
                                        type: string
                                        maxLength: 63
                                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                      name:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s
                                          name.'
                                        nullable: true
                                      namespace:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s.'
                                        nullable: true
                                      optional:
                                        description: Whether a missing object is an
                                          empty inventory.
                                        type: boolean
                                    required: &id004
                                    - apiVersion
                                    - kind
                                    description: 'The object in the home cluster that
                                      holds the list. Default: the subject.'
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - rule: 'size(dyn(self)) - 2 - (has(self.name)
                                        ? 1 : 0) - (has(self.__namespace__) ? 1 :
                                        0) - (has(self.optional) ? 1 : 0) == 0'
                                      message: a field is unknown or null; the fields
                                        here are apiVersion, kind, name, namespace,
                                        optional; `teardown validate` gives the line
                                      messageExpression: '''a field is unknown or
                                        null in %s; the fields here are apiVersion,
                                        kind, name, namespace, optional; `teardown
                                        validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                        dyn([self] + [self])})[0]])'
                                    nullable: true
                                  entry:
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                    description: CEL that converts each `item` of
                                      the list into an entry.
                                    nullable: true
                                required: &id005
                                - entries
                                description: Select the objects that a list names,
                                  instead of a kind.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 1 - (has(self.from) ? 1
                                    : 0) - (has(self.entry) ? 1 : 0) == 0'
                                  message: a field is unknown or null; the fields
                                    here are entries, from, entry; `teardown validate`
                                    gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are entries, from, entry;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                            description: A set of objects.
                            x-kubernetes-validations:
                            - rule: 'has(self.inventory) || has(self.kinds) ? !has(self.kind)
                                && !has(self.apiVersion) : has(self.kind) && has(self.apiVersion)'
                              message: give apiVersion and kind, or else inventory
                            - rule: has(self.inventory) || has(self.name) || has(self.where)
                                || has(self.all) && self.all || has(self.labelSelector)
                                && (has(self.labelSelector.matchLabels) && size(self.labelSelector.matchLabels)
                                > 0 || has(self.labelSelector.matchExpressions) &&
                                size(self.labelSelector.matchExpressions) > 0)
                              message: 'this selection narrows nothing: give name,
                                labelSelector or where, or all: true'
                            - rule: '!(has(self.__namespace__) && has(self.allNamespaces)
                                && self.allNamespaces)'
                              message: give namespace or allNamespaces, not both
                            - rule: 'size(dyn(self)) - 0 - (has(self.apiVersion) ?
                                1 : 0) - (has(self.kind) ? 1 : 0) - (has(self.kinds)
                                ? 1 : 0) - (has(self.__namespace__) ? 1 : 0) - (has(self.allNamespaces)
                                ? 1 : 0) - (has(self.name) ? 1 : 0) - (has(self.labelSelector)
                                ? 1 : 0) - (has(self.where) ? 1 : 0) - (has(self.all)
                                ? 1 : 0) - (has(self.inventory) ? 1 : 0) == 0'
                              message: a field is unknown or null; the fields here
                                are apiVersion, kind, kinds, namespace, allNamespaces,
                                name, labelSelector, where, all, inventory; `teardown
                                validate` gives the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are apiVersion, kind, kinds, namespace,
                                allNamespaces, name, labelSelector, where, all, inventory;
                                `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 64
                          minItems: 1
                        propagation:
                          enum:
                          - Background
                          - Foreground
                          - Orphan
                          description: 'Default: Foreground for built-in workloads,
                            otherwise Background.'
                          type: string
                          nullable: true
                        gracePeriodSeconds:
                          type: integer
                          minimum: 0
                          description: Overrides the objects' own grace period.
                        ifShared:
                          enum:
                          - Delete
                          - Keep
                          description: 'Keep (default): spare what the policy also
                            selects for another subject, until that subject has reached
                            the step too. Delete: delete it all the same.'
                          type: string
                      required:
                      - objects
                      description: Delete objects and wait until they are gone.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.propagation) ? 1 :
                          0) - (has(self.gracePeriodSeconds) ? 1 : 0) - (has(self.ifShared)
                          ? 1 : 0) == 0'
                        message: a field is unknown or null; the fields here are objects,
                          propagation, gracePeriodSeconds, ifShared; `teardown validate`
                          gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are objects, propagation, gracePeriodSeconds,
                          ifShared; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                    waitFor:
                      type: object
                      properties:
                        objects:
                          description: The objects that the step acts on.
                          type: array
                          items:
                            type: object
                            properties:
                              apiVersion:
                                type: string
                                maxLength: 317
                                pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                description: The objects' group and version.
                              kind:
                                type: string
                                maxLength: 63
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                description: The objects' kind.
                              kinds:
                                enum: *id003
                                description: 'For `delete`, instead of a kind: All
                                  kinds in one namespace, or the Custom ones.'
                                type: string
                                nullable: true
                              namespace:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: 'A template. Default: the subject''s
                                  own; for a Namespace, itself.'
                                nullable: true
                              allNamespaces:
                                description: Look in every namespace.
                                type: boolean
                              name:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: Select the object of this name; a template.
                                nullable: true
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present.
                                    type: object
                                    maxProperties: 32
                                    additionalProperties:
                                      type: string
                                      maxLength: 4096
                                      nullable: true
                                    nullable: true
                                    x-kubernetes-validations:
                                    - rule: self.all(key, dyn(self[key]) != null)
                                      message: a value is null; `teardown validate`
                                        gives the line
                                      messageExpression: '''a value is null in %s;
                                        `teardown validate` gives the line''.format([self])'
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                          maxLength: 4096
                                          minLength: 1
                                        operator:
                                          description: How the key relates to `values`.
                                          enum: *id001
                                          type: string
                                        values:
                                          description: Values, for In and NotIn.
                                          type: array
                                          items:
                                            type: string
                                            maxLength: 4096
                                          maxItems: 64
                                      required: *id002
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - rule: 'size(dyn(self)) - 2 - (has(self.values)
                                          ? 1 : 0) == 0'
                                        message: a field is unknown or null; the fields
                                          here are key, operator, values; `teardown
                                          validate` gives the line
                                        messageExpression: '''a field is unknown or
                                          null in %s; the fields here are key, operator,
                                          values; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                          dyn([self] + [self])})[0]])'
                                    maxItems: 32
                                    nullable: true
                                description: Select by labels. Keys and values are
                                  templates.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 0 - (has(self.matchLabels)
                                    ? 1 : 0) - (has(self.matchExpressions) ? 1 : 0)
                                    == 0'
                                  message: a field is unknown or null; the fields
                                    here are matchLabels, matchExpressions; `teardown
                                    validate` gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are matchLabels, matchExpressions;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                                nullable: true
                              where:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: CEL that must be true of each `object`.
                                nullable: true
                              all:
                                description: Says that every object of the kind is
                                  meant.
                                type: boolean
                              inventory:
                                type: object
                                properties:
                                  entries:
                                    description: CEL on `object`, yielding a list
                                      of {group or apiVersion, kind, namespace, name}.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                  from:
                                    type: object
                                    properties:
                                      apiVersion:
                                        description: The group and version of the
                                          object.
                                        type: string
                                        maxLength: 317
                                        pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                      kind:
                                        description: The kind of the object.
                                        type: string
                                        maxLength: 63
                                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                      name:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s
                                          name.'
                                        nullable: true
                                      namespace:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s.'
                                        nullable: true
                                      optional:
                                        description: Whether a missing object is an
                                          empty inventory.
                                        type: boolean
                                    required: *id004
                                    description: 'The object in the home cluster that
                                      holds the list. Default: the subject.'
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - rule: 'size(dyn(self)) - 2 - (has(self.name)
                                        ? 1 : 0) - (has(self.__namespace__) ? 1 :
                                        0) - (has(self.optional) ? 1 : 0) == 0'
                                      message: a field is unknown or null; the fields
                                        here are apiVersion, kind, name, namespace,
                                        optional; `teardown validate` gives the line
                                      messageExpression: '''a field is unknown or
                                        null in %s; the fields here are apiVersion,
                                        kind, name, namespace, optional; `teardown
                                        validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                        dyn([self] + [self])})[0]])'
                                    nullable: true
                                  entry:
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                    description: CEL that converts each `item` of
                                      the list into an entry.
                                    nullable: true
                                required: *id005
                                description: Select the objects that a list names,
                                  instead of a kind.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 1 - (has(self.from) ? 1
                                    : 0) - (has(self.entry) ? 1 : 0) == 0'
                                  message: a field is unknown or null; the fields
                                    here are entries, from, entry; `teardown validate`
                                    gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are entries, from, entry;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                            description: A set of objects.
                            x-kubernetes-validations:
                            - rule: 'has(self.inventory) || has(self.kinds) ? !has(self.kind)
                                && !has(self.apiVersion) : has(self.kind) && has(self.apiVersion)'
                              message: give apiVersion and kind, or else inventory
                            - rule: has(self.inventory) || has(self.name) || has(self.where)
                                || has(self.all) && self.all || has(self.labelSelector)
                                && (has(self.labelSelector.matchLabels) && size(self.labelSelector.matchLabels)
                                > 0 || has(self.labelSelector.matchExpressions) &&
                                size(self.labelSelector.matchExpressions) > 0)
                              message: 'this selection narrows nothing: give name,
                                labelSelector or where, or all: true'
                            - rule: '!(has(self.__namespace__) && has(self.allNamespaces)
                                && self.allNamespaces)'
                              message: give namespace or allNamespaces, not both
                            - rule: 'size(dyn(self)) - 0 - (has(self.apiVersion) ?
                                1 : 0) - (has(self.kind) ? 1 : 0) - (has(self.kinds)
                                ? 1 : 0) - (has(self.__namespace__) ? 1 : 0) - (has(self.allNamespaces)
                                ? 1 : 0) - (has(self.name) ? 1 : 0) - (has(self.labelSelector)
                                ? 1 : 0) - (has(self.where) ? 1 : 0) - (has(self.all)
                                ? 1 : 0) - (has(self.inventory) ? 1 : 0) == 0'
                              message: a field is unknown or null; the fields here
                                are apiVersion, kind, kinds, namespace, allNamespaces,
                                name, labelSelector, where, all, inventory; `teardown
                                validate` gives the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are apiVersion, kind, kinds, namespace,
                                allNamespaces, name, labelSelector, where, all, inventory;
                                `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 64
                          minItems: 1
                        until:
                          type: string
                          maxLength: 4096
                          minLength: 1
                          description: CEL on `object`. One that satisfies it need
                            not be gone.
                      required:
                      - objects
                      description: Wait for objects to go, or to change.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.until) ? 1 : 0) ==
                          0'
                        message: a field is unknown or null; the fields here are objects,
                          until; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are objects, until; `teardown validate` gives
                          the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                    patch:
                      type: object
                      properties:
                        objects:
                          description: The objects that the step acts on.
                          type: array
                          items:
                            type: object
                            properties:
                              apiVersion:
                                type: string
                                maxLength: 317
                                pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                description: The objects' group and version.
                              kind:
                                type: string
                                maxLength: 63
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                description: The objects' kind.
                              kinds:
                                enum: *id003
                                description: 'For `delete`, instead of a kind: All
                                  kinds in one namespace, or the Custom ones.'
                                type: string
                                nullable: true
                              namespace:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: 'A template. Default: the subject''s
                                  own; for a Namespace, itself.'
                                nullable: true
                              allNamespaces:
                                description: Look in every namespace.
                                type: boolean
                              name:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: Select the object of this name; a template.
                                nullable: true
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present.
                                    type: object
                                    maxProperties: 32
                                    additionalProperties:
                                      type: string
                                      maxLength: 4096
                                      nullable: true
                                    nullable: true
                                    x-kubernetes-validations:
                                    - rule: self.all(key, dyn(self[key]) != null)
                                      message: a value is null; `teardown validate`
                                        gives the line
                                      messageExpression: '''a value is null in %s;
                                        `teardown validate` gives the line''.format([self])'
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                          maxLength: 4096
                                          minLength: 1
                                        operator:
                                          description: How the key relates to `values`.
                                          enum: *id001
                                          type: string
                                        values:
                                          description: Values, for In and NotIn.
                                          type: array
                                          items:
                                            type: string
                                            maxLength: 4096
                                          maxItems: 64
                                      required: *id002
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - rule: 'size(dyn(self)) - 2 - (has(self.values)
                                          ? 1 : 0) == 0'
                                        message: a field is unknown or null; the fields
                                          here are key, operator, values; `teardown
                                          validate` gives the line
                                        messageExpression: '''a field is unknown or
                                          null in %s; the fields here are key, operator,
                                          values; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                          dyn([self] + [self])})[0]])'
                                    maxItems: 32
                                    nullable: true
                                description: Select by labels. Keys and values are
                                  templates.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 0 - (has(self.matchLabels)
                                    ? 1 : 0) - (has(self.matchExpressions) ? 1 : 0)
                                    == 0'
                                  message: a field is unknown or null; the fields
                                    here are matchLabels, matchExpressions; `teardown
                                    validate` gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are matchLabels, matchExpressions;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                                nullable: true
                              where:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: CEL that must be true of each `object`.
                                nullable: true
                              all:
                                description: Says that every object of the kind is
                                  meant.
                                type: boolean
                              inventory:
                                type: object
                                properties:
                                  entries:
                                    description: CEL on `object`, yielding a list
                                      of {group or apiVersion, kind, namespace, name}.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                  from:
                                    type: object
                                    properties:
                                      apiVersion:
                                        description: The group and version of the
                                          object.
                                        type: string
                                        maxLength: 317
                                        pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                      kind:
                                        description: The kind of the object.
                                        type: string
                                        maxLength: 63
                                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                      name:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s
                                          name.'
                                        nullable: true
                                      namespace:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s.'
                                        nullable: true
                                      optional:
                                        description: Whether a missing object is an
                                          empty inventory.
                                        type: boolean
                                    required: *id004
                                    description: 'The object in the home cluster that
                                      holds the list. Default: the subject.'
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - rule: 'size(dyn(self)) - 2 - (has(self.name)
                                        ? 1 : 0) - (has(self.__namespace__) ? 1 :
                                        0) - (has(self.optional) ? 1 : 0) == 0'
                                      message: a field is unknown or null; the fields
                                        here are apiVersion, kind, name, namespace,
                                        optional; `teardown validate` gives the line
                                      messageExpression: '''a field is unknown or
                                        null in %s; the fields here are apiVersion,
                                        kind, name, namespace, optional; `teardown
                                        validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                        dyn([self] + [self])})[0]])'
                                    nullable: true
                                  entry:
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                    description: CEL that converts each `item` of
                                      the list into an entry.
                                    nullable: true
                                required: *id005
                                description: Select the objects that a list names,
                                  instead of a kind.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 1 - (has(self.from) ? 1
                                    : 0) - (has(self.entry) ? 1 : 0) == 0'
                                  message: a field is unknown or null; the fields
                                    here are entries, from, entry; `teardown validate`
                                    gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are entries, from, entry;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                            description: A set of objects.
                            x-kubernetes-validations:
                            - rule: 'has(self.inventory) || has(self.kinds) ? !has(self.kind)
                                && !has(self.apiVersion) : has(self.kind) && has(self.apiVersion)'
                              message: give apiVersion and kind, or else inventory
                            - rule: has(self.inventory) || has(self.name) || has(self.where)
                                || has(self.all) && self.all || has(self.labelSelector)
                                && (has(self.labelSelector.matchLabels) && size(self.labelSelector.matchLabels)
                                > 0 || has(self.labelSelector.matchExpressions) &&
                                size(self.labelSelector.matchExpressions) > 0)
                              message: 'this selection narrows nothing: give name,
                                labelSelector or where, or all: true'
                            - rule: '!(has(self.__namespace__) && has(self.allNamespaces)
                                && self.allNamespaces)'
                              message: give namespace or allNamespaces, not both
                            - rule: 'size(dyn(self)) - 0 - (has(self.apiVersion) ?
                                1 : 0) - (has(self.kind) ? 1 : 0) - (has(self.kinds)
                                ? 1 : 0) - (has(self.__namespace__) ? 1 : 0) - (has(self.allNamespaces)
                                ? 1 : 0) - (has(self.name) ? 1 : 0) - (has(self.labelSelector)
                                ? 1 : 0) - (has(self.where) ? 1 : 0) - (has(self.all)
                                ? 1 : 0) - (has(self.inventory) ? 1 : 0) == 0'
                              message: a field is unknown or null; the fields here
                                are apiVersion, kind, kinds, namespace, allNamespaces,
                                name, labelSelector, where, all, inventory; `teardown
                                validate` gives the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are apiVersion, kind, kinds, namespace,
                                allNamespaces, name, labelSelector, where, all, inventory;
                                `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 64
                          minItems: 1
                        merge:
                          type: object
                          description: A JSON merge patch. Its keys and strings are
                            templates.
                          x-kubernetes-preserve-unknown-fields: true
                        remove:
                          description: Fields or items to remove.
                          type: array
                          items:
                            type: object
                            properties:
                              path:
                                description: A JSON pointer; a template.
                                type: string
                                maxLength: 4096
                                minLength: 1
                              where:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: 'CEL on `item` and `key`: what to drop
                                  from the list or map at `path`.'
                                nullable: true
                            required:
                            - path
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - rule: 'size(dyn(self)) - 1 - (has(self.where) ? 1 :
                                0) == 0'
                              message: a field is unknown or null; the fields here
                                are path, where; `teardown validate` gives the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are path, where; `teardown validate`
                                gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                          maxItems: 64
                      required:
                      - objects
                      description: Take edits back out of objects.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.merge) ? 1 : 0) - (has(self.remove)
                          ? 1 : 0) == 0'
                        message: a field is unknown or null; the fields here are objects,
                          merge, remove; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are objects, merge, remove; `teardown validate`
                          gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                    freeze:
                      type: object
                      properties:
                        objects:
                          description: 'What may not be created: by kind, namespace,
                            name and labels.'
                          type: array
                          items:
                            type: object
                            properties:
                              apiVersion:
                                type: string
                                maxLength: 317
                                pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                description: The objects' group and version.
                              kind:
                                type: string
                                maxLength: 63
                                pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                description: The objects' kind.
                              kinds:
                                enum: *id003
                                description: 'For `delete`, instead of a kind: All
                                  kinds in one namespace, or the Custom ones.'
                                type: string
                                nullable: true
                              namespace:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: 'A template. Default: the subject''s
                                  own; for a Namespace, itself.'
                                nullable: true
                              allNamespaces:
                                description: Look in every namespace.
                                type: boolean
                              name:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: Select the object of this name; a template.
                                nullable: true
                              labelSelector:
                                type: object
                                properties:
                                  matchLabels:
                                    description: Labels that must all be present.
                                    type: object
                                    maxProperties: 32
                                    additionalProperties:
                                      type: string
                                      maxLength: 4096
                                      nullable: true
                                    nullable: true
                                    x-kubernetes-validations:
                                    - rule: self.all(key, dyn(self[key]) != null)
                                      message: a value is null; `teardown validate`
                                        gives the line
                                      messageExpression: '''a value is null in %s;
                                        `teardown validate` gives the line''.format([self])'
                                  matchExpressions:
                                    description: Requirements that must all hold.
                                    type: array
                                    items:
                                      type: object
                                      properties:
                                        key:
                                          description: The label's key.
                                          type: string
                                          maxLength: 4096
                                          minLength: 1
                                        operator:
                                          description: How the key relates to `values`.
                                          enum: *id001
                                          type: string
                                        values:
                                          description: Values, for In and NotIn.
                                          type: array
                                          items:
                                            type: string
                                            maxLength: 4096
                                          maxItems: 64
                                      required: *id002
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - rule: 'size(dyn(self)) - 2 - (has(self.values)
                                          ? 1 : 0) == 0'
                                        message: a field is unknown or null; the fields
                                          here are key, operator, values; `teardown
                                          validate` gives the line
                                        messageExpression: '''a field is unknown or
                                          null in %s; the fields here are key, operator,
                                          values; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                          dyn([self] + [self])})[0]])'
                                    maxItems: 32
                                    nullable: true
                                description: Select by labels. Keys and values are
                                  templates.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 0 - (has(self.matchLabels)
                                    ? 1 : 0) - (has(self.matchExpressions) ? 1 : 0)
                                    == 0'
                                  message: a field is unknown or null; the fields
                                    here are matchLabels, matchExpressions; `teardown
                                    validate` gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are matchLabels, matchExpressions;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                                nullable: true
                              where:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: CEL that must be true of each `object`.
                                nullable: true
                              all:
                                description: Says that every object of the kind is
                                  meant.
                                type: boolean
                              inventory:
                                type: object
                                properties:
                                  entries:
                                    description: CEL on `object`, yielding a list
                                      of {group or apiVersion, kind, namespace, name}.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                  from:
                                    type: object
                                    properties:
                                      apiVersion:
                                        description: The group and version of the
                                          object.
                                        type: string
                                        maxLength: 317
                                        pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                                      kind:
                                        description: The kind of the object.
                                        type: string
                                        maxLength: 63
                                        pattern: ^[A-Za-z][-A-Za-z0-9]*$
                                      name:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s
                                          name.'
                                        nullable: true
                                      namespace:
                                        type: string
                                        maxLength: 4096
                                        minLength: 1
                                        description: 'A template. Default: the subject''s.'
                                        nullable: true
                                      optional:
                                        description: Whether a missing object is an
                                          empty inventory.
                                        type: boolean
                                    required: *id004
                                    description: 'The object in the home cluster that
                                      holds the list. Default: the subject.'
                                    x-kubernetes-preserve-unknown-fields: true
                                    x-kubernetes-validations:
                                    - rule: 'size(dyn(self)) - 2 - (has(self.name)
                                        ? 1 : 0) - (has(self.__namespace__) ? 1 :
                                        0) - (has(self.optional) ? 1 : 0) == 0'
                                      message: a field is unknown or null; the fields
                                        here are apiVersion, kind, name, namespace,
                                        optional; `teardown validate` gives the line
                                      messageExpression: '''a field is unknown or
                                        null in %s; the fields here are apiVersion,
                                        kind, name, namespace, optional; `teardown
                                        validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                        dyn([self] + [self])})[0]])'
                                    nullable: true
                                  entry:
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                    description: CEL that converts each `item` of
                                      the list into an entry.
                                    nullable: true
                                required: *id005
                                description: Select the objects that a list names,
                                  instead of a kind.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: 'size(dyn(self)) - 1 - (has(self.from) ? 1
                                    : 0) - (has(self.entry) ? 1 : 0) == 0'
                                  message: a field is unknown or null; the fields
                                    here are entries, from, entry; `teardown validate`
                                    gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are entries, from, entry;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                            description: A kind, and where.
                            x-kubernetes-validations:
                            - rule: 'has(self.inventory) || has(self.kinds) ? !has(self.kind)
                                && !has(self.apiVersion) : has(self.kind) && has(self.apiVersion)'
                              message: give apiVersion and kind, or else inventory
                            - rule: '!(has(self.__namespace__) && has(self.allNamespaces)
                                && self.allNamespaces)'
                              message: give namespace or allNamespaces, not both
                            - rule: 'size(dyn(self)) - 0 - (has(self.apiVersion) ?
                                1 : 0) - (has(self.kind) ? 1 : 0) - (has(self.kinds)
                                ? 1 : 0) - (has(self.__namespace__) ? 1 : 0) - (has(self.allNamespaces)
                                ? 1 : 0) - (has(self.name) ? 1 : 0) - (has(self.labelSelector)
                                ? 1 : 0) - (has(self.where) ? 1 : 0) - (has(self.all)
                                ? 1 : 0) - (has(self.inventory) ? 1 : 0) == 0'
                              message: a field is unknown or null; the fields here
                                are apiVersion, kind, kinds, namespace, allNamespaces,
                                name, labelSelector, where, all, inventory; `teardown
                                validate` gives the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are apiVersion, kind, kinds, namespace,
                                allNamespaces, name, labelSelector, where, all, inventory;
                                `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 64
                          minItems: 1
                      required:
                      - objects
                      description: Refuse new objects until the subject is gone.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: size(dyn(self)) - 1 == 0
                        message: a field is unknown or null; the fields here are objects;
                          `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are objects; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                    job:
                      type: object
                      properties:
                        spec:
                          description: A JobSpec. Its strings are templates.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        namespace:
                          type: string
                          maxLength: 4096
                          minLength: 1
                          description: 'A template. Default: the subject''s own.'
                          nullable: true
                      required:
                      - spec
                      description: Run a Job and wait for it to succeed.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.__namespace__) ? 1
                          : 0) == 0'
                        message: a field is unknown or null; the fields here are spec,
                          namespace; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are spec, namespace; `teardown validate` gives
                          the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                    http:
                      type: object
                      properties:
                        url:
                          description: The scheme and host are literal. The path and
                            query are a template.
                          type: string
                          maxLength: 4096
                          minLength: 1
                        method:
                          description: 'Default: POST.'
                          enum:
                          - DELETE
                          - GET
                          - HEAD
                          - PATCH
                          - POST
                          - PUT
                          type: string
                          nullable: true
                        headers:
                          description: Headers to send.
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                description: The header's name.
                                type: string
                                maxLength: 256
                                pattern: ^[-A-Za-z0-9_.]+$
                              value:
                                type: string
                                maxLength: 4096
                                minLength: 1
                                description: The header's value; a template.
                                nullable: true
                              secretKeyRef:
                                type: object
                                properties:
                                  namespace:
                                    description: The Secret's namespace. Not a template.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                  name:
                                    description: The Secret's name. Not a template.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                  key:
                                    description: The key that holds the header's whole
                                      value.
                                    type: string
                                    maxLength: 4096
                                    minLength: 1
                                required:
                                - namespace
                                - name
                                - key
                                description: The value, from a Secret.
                                x-kubernetes-preserve-unknown-fields: true
                                x-kubernetes-validations:
                                - rule: size(dyn(self)) - 3 == 0
                                  message: a field is unknown or null; the fields
                                    here are namespace, name, key; `teardown validate`
                                    gives the line
                                  messageExpression: '''a field is unknown or null
                                    in %s; the fields here are namespace, name, key;
                                    `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                    dyn([self] + [self])})[0]])'
                                nullable: true
                            required:
                            - name
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - rule: 'size(dyn(self)) - 1 - (has(self.value) ? 1 :
                                0) - (has(self.secretKeyRef) ? 1 : 0) == 0'
                              message: a field is unknown or null; the fields here
                                are name, value, secretKeyRef; `teardown validate`
                                gives the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are name, value, secretKeyRef;
                                `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                          maxItems: 32
                          nullable: true
                        body:
                          description: A map or list to send as JSON, or text. Strings
                            are templates.
                          x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        caBundle:
                          type: string
                          maxLength: 65536
                          minLength: 1
                          description: 'The authorities to trust, as PEM or its base64.
                            Default: the system''s.'
                          nullable: true
                        succeedOn:
                          description: 'The statuses that finish the step. Default:
                            200, 201 and 204; for DELETE also 404 and 410.'
                          type: array
                          items:
                            type: integer
                            minimum: 200
                            maximum: 599
                          maxItems: 32
                          minItems: 1
                          nullable: true
                      required:
                      - url
                      description: Send an HTTP request, until the answer has a listed
                        status.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.method) ? 1 : 0) -
                          (has(self.headers) ? 1 : 0) - (has(dyn(self).body) ? 1 :
                          0) - (has(self.caBundle) ? 1 : 0) - (has(self.succeedOn)
                          ? 1 : 0) == 0'
                        message: a field is unknown or null; the fields here are url,
                          method, headers, body, caBundle, succeedOn; `teardown validate`
                          gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are url, method, headers, body, caBundle, succeedOn;
                          `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                  required:
                  - name
                  description: One action, and its place in the order.
                  x-kubernetes-validations:
                  - rule: '(has(self.delete) ? 1 : 0) + (has(self.waitFor) ? 1 : 0)
                      + (has(self.patch) ? 1 : 0) + (has(self.freeze) ? 1 : 0) + (has(self.job)
                      ? 1 : 0) + (has(self.http) ? 1 : 0) == 1'
                    message: a step needs exactly one of delete, waitFor, patch, freeze,
                      job, http
                  - rule: 'size(dyn(self)) - 1 - (has(self.when) ? 1 : 0) - (has(self.after)
                      ? 1 : 0) - (has(self.cluster) ? 1 : 0) - (has(self.timeout)
                      ? 1 : 0) - (has(self.onTimeout) ? 1 : 0) - (has(self.delete)
                      ? 1 : 0) - (has(self.waitFor) ? 1 : 0) - (has(self.patch) ?
                      1 : 0) - (has(self.freeze) ? 1 : 0) - (has(self.job) ? 1 : 0)
                      - (has(self.http) ? 1 : 0) == 0'
                    message: a field is unknown or null; the fields here are name,
                      when, after, cluster, timeout, onTimeout, delete, waitFor, patch,
                      freeze, job, http; `teardown validate` gives the line
                    messageExpression: '''a field is unknown or null in %s; the fields
                      here are name, when, after, cluster, timeout, onTimeout, delete,
                      waitFor, patch, freeze, job, http; `teardown validate` gives
                      the line''.format([dyn(google.protobuf.Value{list_value: dyn([self]
                      + [self])})[0]])'
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
              delay:
                type: string
                maxLength: 32
                pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))+$
                description: No step starts until the subject has been held this long.
                nullable: true
              onNamespaceDeleted:
                description: 'Run (default), or Hold: a subject that goes with its
                  Namespace awaits approval.'
                enum:
                - Hold
                - Run
                type: string
                nullable: true
              timeout:
                type: string
                maxLength: 32
                pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))+$
                description: How long the whole teardown may take.
              onTimeout:
                description: Hold (default) keeps working; Release lets go and records
                  what is left.
                enum:
                - Hold
                - Release
                type: string
              clusters:
                description: Other clusters, for a step's `cluster`.
                type: object
                maxProperties: 16
                additionalProperties:
                  type: object
                  properties:
                    kubeconfigSecret:
                      type: object
                      properties:
                        name:
                          description: The Secret's name; a template.
                          type: string
                          maxLength: 4096
                          minLength: 1
                        namespace:
                          type: string
                          maxLength: 4096
                          minLength: 1
                          description: 'A template. Default: the subject''s own.'
                          nullable: true
                        key:
                          description: 'The key that holds it; a template. Default:
                            kubeconfig.'
                          type: string
                          maxLength: 4096
                          minLength: 1
                          nullable: true
                      required:
                      - name
                      description: A kubeconfig with inline credentials.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.__namespace__) ? 1
                          : 0) - (has(self.key) ? 1 : 0) == 0'
                        message: a field is unknown or null; the fields here are name,
                          namespace, key; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are name, namespace, key; `teardown validate`
                          gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                  required:
                  - kubeconfigSecret
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: size(dyn(self)) - 1 == 0
                    message: a field is unknown or null; the fields here are kubeconfigSecret;
                      `teardown validate` gives the line
                    messageExpression: '''a field is unknown or null in %s; the fields
                      here are kubeconfigSecret; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                      dyn([self] + [self])})[0]])'
                  nullable: true
                x-kubernetes-validations:
                - rule: self.all(key, dyn(self[key]) != null)
                  message: a value is null; `teardown validate` gives the line
                  messageExpression: '''a value is null in %s; `teardown validate`
                    gives the line''.format([self])'
              serviceAccount:
                type: object
                properties:
                  name:
                    description: The account's name; a template.
                    type: string
                    maxLength: 4096
                    minLength: 1
                  namespace:
                    type: string
                    maxLength: 4096
                    minLength: 1
                    description: 'A template. Default: the subject''s own.'
                    nullable: true
                required:
                - name
                description: Steps in the home cluster read and write as this account.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) - 1 - (has(self.__namespace__) ? 1 : 0) ==
                    0'
                  message: a field is unknown or null; the fields here are name, namespace;
                    `teardown validate` gives the line
                  messageExpression: '''a field is unknown or null in %s; the fields
                    here are name, namespace; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                    dyn([self] + [self])})[0]])'
                nullable: true
              mode:
                description: 'Enforce (default), or Audit: record what would be done,
                  and release.'
                enum:
                - Audit
                - Enforce
                type: string
                nullable: true
              paused:
                description: Hold every subject and do nothing.
                type: boolean
                nullable: true
              limits:
                type: object
                properties:
                  objects:
                    description: A step that selects more holds before it touches
                      any. Default 10000.
                    type: integer
                    minimum: 0
                    nullable: true
                  subjects:
                    type: object
                    properties:
                      count:
                        description: The most deletions that may be asked for.
                        type: integer
                        minimum: 0
                        maximum: 10000
                      per:
                        description: Within this time, such as 10m.
                        type: string
                        maxLength: 32
                        pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))+$
                    required:
                    - count
                    - per
                    description: 'A circuit breaker: past it, teardowns that have
                      not started hold until approved.'
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - rule: size(dyn(self)) - 2 == 0
                      message: a field is unknown or null; the fields here are count,
                        per; `teardown validate` gives the line
                      messageExpression: '''a field is unknown or null in %s; the
                        fields here are count, per; `teardown validate` gives the
                        line''.format([dyn(google.protobuf.Value{list_value: dyn([self]
                        + [self])})[0]])'
                    nullable: true
                description: Bounds on how much may be deleted.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) - 0 - (has(self.objects) ? 1 : 0) - (has(self.subjects)
                    ? 1 : 0) == 0'
                  message: a field is unknown or null; the fields here are objects,
                    subjects; `teardown validate` gives the line
                  messageExpression: '''a field is unknown or null in %s; the fields
                    here are objects, subjects; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                    dyn([self] + [self])})[0]])'
                nullable: true
              snapshot:
                type: object
                properties:
                  ttl:
                    description: How long it is kept after the teardown. Default 168h.
                    type: string
                    maxLength: 32
                    pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))+$
                    nullable: true
                  onlySelected:
                    description: Do not save what goes along. The policy then needs
                      no right to read every kind.
                    type: boolean
                    nullable: true
                description: Save the subject, what steps delete and what goes along,
                  for `teardown restore`.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: 'size(dyn(self)) - 0 - (has(self.ttl) ? 1 : 0) - (has(self.onlySelected)
                    ? 1 : 0) == 0'
                  message: a field is unknown or null; the fields here are ttl, onlySelected;
                    `teardown validate` gives the line
                  messageExpression: '''a field is unknown or null in %s; the fields
                    here are ttl, onlySelected; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                    dyn([self] + [self])})[0]])'
                nullable: true
              statusCondition:
                type: string
                maxLength: 316
                pattern: ^[A-Za-z0-9]([-A-Za-z0-9_./]*[A-Za-z0-9])?$
                description: A condition type to keep on the subject's own status
                  while it is held.
            required:
            - subject
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: 'size(dyn(self)) - 1 - (has(self.inUseBy) ? 1 : 0) - (has(self.whileInUse)
                ? 1 : 0) - (has(self.trigger) ? 1 : 0) - (has(self.guardAt) ? 1 :
                0) - (has(self.expire) ? 1 : 0) - (has(self.onOrphan) ? 1 : 0) - (has(self.steps)
                ? 1 : 0) - (has(self.delay) ? 1 : 0) - (has(self.onNamespaceDeleted)
                ? 1 : 0) - (has(self.timeout) ? 1 : 0) - (has(self.onTimeout) ? 1
                : 0) - (has(self.clusters) ? 1 : 0) - (has(self.serviceAccount) ?
                1 : 0) - (has(self.mode) ? 1 : 0) - (has(self.paused) ? 1 : 0) - (has(self.limits)
                ? 1 : 0) - (has(self.snapshot) ? 1 : 0) - (has(self.statusCondition)
                ? 1 : 0) <= (oldSelf.hasValue() ? size(dyn(oldSelf.value())) - 1 -
                (has(oldSelf.value().inUseBy) ? 1 : 0) - (has(oldSelf.value().whileInUse)
                ? 1 : 0) - (has(oldSelf.value().trigger) ? 1 : 0) - (has(oldSelf.value().guardAt)
                ? 1 : 0) - (has(oldSelf.value().expire) ? 1 : 0) - (has(oldSelf.value().onOrphan)
                ? 1 : 0) - (has(oldSelf.value().steps) ? 1 : 0) - (has(oldSelf.value().delay)
                ? 1 : 0) - (has(oldSelf.value().onNamespaceDeleted) ? 1 : 0) - (has(oldSelf.value().timeout)
                ? 1 : 0) - (has(oldSelf.value().onTimeout) ? 1 : 0) - (has(oldSelf.value().clusters)
                ? 1 : 0) - (has(oldSelf.value().serviceAccount) ? 1 : 0) - (has(oldSelf.value().mode)
                ? 1 : 0) - (has(oldSelf.value().paused) ? 1 : 0) - (has(oldSelf.value().limits)
                ? 1 : 0) - (has(oldSelf.value().snapshot) ? 1 : 0) - (has(oldSelf.value().statusCondition)
                ? 1 : 0) : 0)'
              message: a field is unknown or null; the fields here are subject, inUseBy,
                whileInUse, trigger, guardAt, expire, onOrphan, steps, delay, onNamespaceDeleted,
                timeout, onTimeout, clusters, serviceAccount, mode, paused, limits,
                snapshot, statusCondition; `teardown validate` gives the line
              messageExpression: '''a field is unknown or null in %s; the fields here
                are subject, inUseBy, whileInUse, trigger, guardAt, expire, onOrphan,
                steps, delay, onNamespaceDeleted, timeout, onTimeout, clusters, serviceAccount,
                mode, paused, limits, snapshot, statusCondition; `teardown validate`
                gives the line''.format([dyn(google.protobuf.Value{list_value: dyn([self]
                + [self])})[0]])'
              optionalOldSelf: true
            description: What is asked for.
          status:
            type: object
            properties:
              observedGeneration:
                description: The generation that this describes.
                type: integer
              conditions:
                description: 'Ready: whether the policy is in force.'
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
              subjects:
                type: object
                properties:
                  guarded:
                    description: Subjects that have the finalizer and are not being
                      deleted.
                    type: integer
                  held:
                    description: Subjects whose deletion is waiting for this policy.
                    type: integer
                  unguarded:
                    description: Objects that could not be judged or given the finalizer.
                    type: integer
                required:
                - guarded
                - held
                - unguarded
                description: How many subjects it has.
              kinds:
                description: The kinds whose objects may carry this policy's finalizer.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The kind's group and version.
                      type: string
                    kind:
                      description: The kind.
                      type: string
                  required:
                  - apiVersion
                  - kind
              breaker:
                type: object
                properties:
                  tripped:
                    description: Where teardowns hold until they are approved.
                    type: array
                    items:
                      type: object
                      properties:
                        since:
                          description: When the circuit breaker tripped.
                          type: string
                        namespace:
                          description: 'The one namespace that it holds. Default:
                            all of them.'
                          type: string
                      required:
                      - since
                  recent:
                    description: 'Recent deletions: Unix time/end of the UID/namespace.'
                    type: array
                    items:
                      type: string
                description: The state of `limits.subjects`.
              guardedAt:
                description: 'Admission or Controller: who adds the finalizer. The
                  Ready message says why.'
                type: string
            description: What the controller has observed.
          metadata:
            type: object
            properties:
              name:
                type: string
                maxLength: 63
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations:
        - rule: 'size(dyn(self)) - 4 - (has(self.status) ? 1 : 0) <= (oldSelf.hasValue()
            ? size(dyn(oldSelf.value())) - 4 - (has(oldSelf.value().status) ? 1 :
            0) : 0)'
          message: a field is unknown or null; the fields here are apiVersion, kind,
            metadata, spec, status; `teardown validate` gives the line
          messageExpression: '''a field is unknown or null in %s; the fields here
            are apiVersion, kind, metadata, spec, status; `teardown validate` gives
            the line''.format([dyn(google.protobuf.Value{list_value: dyn([self] +
            [self])})[0]])'
          optionalOldSelf: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teardowns.teardown.dev
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  group: teardown.dev
  scope: Cluster
  names:
    kind: Teardown
    plural: teardowns
    singular: teardown
    shortNames:
    - td
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Kind
      type: string
      jsonPath: .spec.subject.kind
    - name: Namespace
      type: string
      jsonPath: .spec.subject.namespace
    - name: Subject
      type: string
      jsonPath: .spec.subject.name
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: The progress of one object's teardown under one policy. The controller
          writes it.
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              policy:
                description: The policy's name.
                type: string
              subject:
                type: object
                properties:
                  apiVersion:
                    description: The subject's group and version.
                    type: string
                  kind:
                    description: The subject's kind.
                    type: string
                  name:
                    description: The subject's name.
                    type: string
                  uid:
                    description: The subject's UID.
                    type: string
                  namespace:
                    description: The subject's namespace, if it has one.
                    type: string
                  deletedAt:
                    description: 'If it was never guarded: when it was seen to go.'
                    type: string
                required:
                - apiVersion
                - kind
                - name
                - uid
                description: The object being torn down.
              policyGeneration:
                description: The generation that the steps come from.
                type: integer
              steps:
                description: The steps that the teardown follows now.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              inventories:
                description: 'Pinned inventories, by a digest of their definition:
                  base64 of XZ-compressed JSON.'
                type: object
                additionalProperties:
                  type: string
              snapshot:
                type: object
                properties:
                  namespace:
                    description: The namespace of its Secrets.
                    type: string
                  ttl:
                    description: How long it is kept after the teardown has ended.
                    type: string
                required:
                - namespace
                - ttl
                description: The snapshot that this record owns.
              lastState:
                type: object
                properties:
                  object:
                    description: Its metadata and `fields`, but no Secret's value.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  fields:
                    description: The paths that were kept, if they were set.
                    type: array
                    items:
                      type: array
                      items:
                        type: string
                required:
                - object
                description: What the steps read of a subject that was never guarded.
            required:
            - policy
            - subject
            description: What is asked for.
            x-kubernetes-validations:
            - rule: '!has(self.lastState) || (has(oldSelf.lastState) && self.lastState
                == oldSelf.lastState && self.policy == oldSelf.policy && self.subject.kind
                == oldSelf.subject.kind && self.subject.name == oldSelf.subject.name
                && self.subject.uid == oldSelf.subject.uid && self.subject.deletedAt
                == oldSelf.subject.deletedAt)'
              message: the policy, subject and lastState of a never-guarded subject
                cannot be changed
          status:
            type: object
            properties:
              phase:
                description: Running, Blocked (on something that may need you) or
                  Done.
                enum:
                - Blocked
                - Done
                - Running
                type: string
              reason:
                description: What it waits for, or how it ended, in one word.
                type: string
              message:
                description: The same in a sentence.
                type: string
              steps:
                description: The progress of each step.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: The step's name.
                      type: string
                    state:
                      description: How far the step is.
                      enum:
                      - Audited
                      - Blocked
                      - Done
                      - Pending
                      - Running
                      - Skipped
                      - TimedOut
                      type: string
                    remaining:
                      description: How many objects it still waits for, or left behind.
                      type: integer
                    reason:
                      description: Why it is not finished, in one word.
                      type: string
                    message:
                      description: The same in a sentence.
                      type: string
                    objects:
                      description: The first 20 that remain.
                      type: array
                      items:
                        type: object
                        properties:
                          apiVersion:
                            description: The object's group and version.
                            type: string
                          kind:
                            description: The object's kind.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: The object's namespace, if it has one.
                            type: string
                          note:
                            description: What holds it, or why it is kept.
                            type: string
                        required: &id001
                        - apiVersion
                        - kind
                        - name
                    kept:
                      description: How many objects it spared.
                      type: integer
                    keptObjects:
                      description: The first 20 that it spared.
                      type: array
                      items:
                        type: object
                        properties:
                          apiVersion:
                            description: The object's group and version.
                            type: string
                          kind:
                            description: The object's kind.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          namespace:
                            description: The object's namespace, if it has one.
                            type: string
                          note:
                            description: What holds it, or why it is kept.
                            type: string
                        required: *id001
                    startedAt:
                      description: When the step began, plus any time spent on hold.
                      type: string
                    cause:
                      description: The webhook, APIService or the like behind that.
                      type: object
                      properties:
                        type:
                          description: The sort of cause, such as WebhookFailed.
                          type: string
                        name:
                          description: The name of the thing at fault.
                          type: string
                      required: &id003
                      - type
                    digest:
                      description: A digest of the step and its cluster, as they were
                        run.
                      type: string
                    actionDigest:
                      description: A digest of only its action and its cluster.
                      type: string
                    touched:
                      description: Whether it has, or may have, changed any object.
                      type: boolean
                  required:
                  - name
                  - state
                  - remaining
              referrers:
                description: The first 20 objects that use the subject.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it has one.
                      type: string
                    note:
                      description: What holds it, or why it is kept.
                      type: string
                  required: *id001
              freezes:
                description: Freezes that have yet to be lifted.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: The name of the admission policy and its binding.
                      type: string
                    guest:
                      type: object
                      properties:
                        namespace:
                          description: The Secret's namespace.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        key:
                          description: The key that holds the kubeconfig.
                          type: string
                        user:
                          description: Whom to read the Secret as, if not the controller.
                          type: string
                      required: &id002
                      - namespace
                      - name
                      - key
                      description: The other cluster that it is in, if any.
                    step:
                      description: The step that made it.
                      type: string
                    superseded:
                      description: Whether that step has since been changed or removed.
                      type: boolean
                  required:
                  - name
              startedAt:
                description: When work began, plus any time spent on hold.
                type: string
              suspendedAt:
                description: When the clocks stopped, if they are stopped.
                type: string
              finishedAt:
                description: When it ended. The record expires some time after.
                type: string
              receipts:
                description: What a step must remember of its freeze or Job, by step.
                type: object
                additionalProperties:
                  type: string
              jobs:
                description: Jobs that may still be running.
                type: array
                items:
                  type: object
                  properties:
                    namespace:
                      description: The Job's namespace.
                      type: string
                    name:
                      description: The Job's name.
                      type: string
                    step:
                      description: The step that made it.
                      type: string
                    guest:
                      type: object
                      properties:
                        namespace:
                          description: The Secret's namespace.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        key:
                          description: The key that holds the kubeconfig.
                          type: string
                        user:
                          description: Whom to read the Secret as, if not the controller.
                          type: string
                      required: *id002
                      description: The other cluster that it is in, if any.
                    superseded:
                      description: Whether that step has since been changed or removed.
                      type: boolean
                  required:
                  - namespace
                  - name
                  - step
              cause:
                description: The webhook, policy or the like behind `reason`.
                type: object
                properties:
                  type:
                    description: The sort of cause, such as WebhookFailed.
                    type: string
                  name:
                    description: The name of the thing at fault.
                    type: string
                required: *id003
              heldSince:
                description: When the policy's `delay` began to count.
                type: string
              awaitsApproval:
                description: The reasons that must be approved before the first step
                  starts.
                type: array
                items:
                  type: string
            required:
            - phase
            - reason
            description: What the controller has observed.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcetrackers.teardown.dev
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  group: teardown.dev
  scope: Cluster
  names:
    kind: ResourceTracker
    plural: resourcetrackers
    singular: resourcetracker
    shortNames:
    - rt
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Owned
      type: integer
      jsonPath: .status.owned
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: An owner for objects in any namespace, and an undo log for changes
          to shared objects.
        properties:
          spec:
            type: object
            properties:
              adopt:
                description: Present and future matches get an ownerReference to the
                  tracker. A tracker has no subject, so there is no default namespace.
                x-kubernetes-validations:
                - rule: self.all(each, !has(each.inventory))
                  message: a tracker adopts by apiVersion and kind, not from an inventory
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                      description: The objects' group and version.
                    kind:
                      type: string
                      maxLength: 63
                      pattern: ^[A-Za-z][-A-Za-z0-9]*$
                      description: The objects' kind.
                    kinds:
                      enum:
                      - All
                      - Custom
                      description: 'For `delete`, instead of a kind: All kinds in
                        one namespace, or the Custom ones.'
                      type: string
                      nullable: true
                    namespace:
                      type: string
                      maxLength: 4096
                      minLength: 1
                      description: 'A template. Default: the subject''s own; for a
                        Namespace, itself.'
                      nullable: true
                    allNamespaces:
                      description: Look in every namespace.
                      type: boolean
                    name:
                      type: string
                      maxLength: 4096
                      minLength: 1
                      description: Select the object of this name; a template.
                      nullable: true
                    labelSelector:
                      type: object
                      properties:
                        matchLabels:
                          description: Labels that must all be present.
                          type: object
                          maxProperties: 32
                          additionalProperties:
                            type: string
                            maxLength: 4096
                            nullable: true
                          nullable: true
                          x-kubernetes-validations:
                          - rule: self.all(key, dyn(self[key]) != null)
                            message: a value is null; `teardown validate` gives the
                              line
                            messageExpression: '''a value is null in %s; `teardown
                              validate` gives the line''.format([self])'
                        matchExpressions:
                          description: Requirements that must all hold.
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                description: The label's key.
                                type: string
                                maxLength: 4096
                                minLength: 1
                              operator:
                                description: How the key relates to `values`.
                                enum:
                                - DoesNotExist
                                - Exists
                                - In
                                - NotIn
                                type: string
                              values:
                                description: Values, for In and NotIn.
                                type: array
                                items:
                                  type: string
                                  maxLength: 4096
                                maxItems: 64
                            required:
                            - key
                            - operator
                            x-kubernetes-preserve-unknown-fields: true
                            x-kubernetes-validations:
                            - rule: 'size(dyn(self)) - 2 - (has(self.values) ? 1 :
                                0) == 0'
                              message: a field is unknown or null; the fields here
                                are key, operator, values; `teardown validate` gives
                                the line
                              messageExpression: '''a field is unknown or null in
                                %s; the fields here are key, operator, values; `teardown
                                validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                                dyn([self] + [self])})[0]])'
                          maxItems: 32
                          nullable: true
                      description: Select by labels. Keys and values are templates.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 0 - (has(self.matchLabels) ? 1 :
                          0) - (has(self.matchExpressions) ? 1 : 0) == 0'
                        message: a field is unknown or null; the fields here are matchLabels,
                          matchExpressions; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are matchLabels, matchExpressions; `teardown
                          validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                      nullable: true
                    where:
                      type: string
                      maxLength: 4096
                      minLength: 1
                      description: CEL that must be true of each `object`.
                      nullable: true
                    all:
                      description: Says that every object of the kind is meant.
                      type: boolean
                    inventory:
                      type: object
                      properties:
                        entries:
                          description: CEL on `object`, yielding a list of {group
                            or apiVersion, kind, namespace, name}.
                          type: string
                          maxLength: 4096
                          minLength: 1
                        from:
                          type: object
                          properties:
                            apiVersion:
                              description: The group and version of the object.
                              type: string
                              maxLength: 317
                              pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                            kind:
                              description: The kind of the object.
                              type: string
                              maxLength: 63
                              pattern: ^[A-Za-z][-A-Za-z0-9]*$
                            name:
                              type: string
                              maxLength: 4096
                              minLength: 1
                              description: 'A template. Default: the subject''s name.'
                              nullable: true
                            namespace:
                              type: string
                              maxLength: 4096
                              minLength: 1
                              description: 'A template. Default: the subject''s.'
                              nullable: true
                            optional:
                              description: Whether a missing object is an empty inventory.
                              type: boolean
                          required:
                          - apiVersion
                          - kind
                          description: 'The object in the home cluster that holds
                            the list. Default: the subject.'
                          x-kubernetes-preserve-unknown-fields: true
                          x-kubernetes-validations:
                          - rule: 'size(dyn(self)) - 2 - (has(self.name) ? 1 : 0)
                              - (has(self.__namespace__) ? 1 : 0) - (has(self.optional)
                              ? 1 : 0) == 0'
                            message: a field is unknown or null; the fields here are
                              apiVersion, kind, name, namespace, optional; `teardown
                              validate` gives the line
                            messageExpression: '''a field is unknown or null in %s;
                              the fields here are apiVersion, kind, name, namespace,
                              optional; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                              dyn([self] + [self])})[0]])'
                          nullable: true
                        entry:
                          type: string
                          maxLength: 4096
                          minLength: 1
                          description: CEL that converts each `item` of the list into
                            an entry.
                          nullable: true
                      required:
                      - entries
                      description: Select the objects that a list names, instead of
                        a kind.
                      x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-validations:
                      - rule: 'size(dyn(self)) - 1 - (has(self.from) ? 1 : 0) - (has(self.entry)
                          ? 1 : 0) == 0'
                        message: a field is unknown or null; the fields here are entries,
                          from, entry; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are entries, from, entry; `teardown validate`
                          gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                  description: A set of objects.
                  x-kubernetes-validations:
                  - rule: 'has(self.inventory) || has(self.kinds) ? !has(self.kind)
                      && !has(self.apiVersion) : has(self.kind) && has(self.apiVersion)'
                    message: give apiVersion and kind, or else inventory
                  - rule: has(self.inventory) || has(self.name) || has(self.where)
                      || has(self.all) && self.all || has(self.labelSelector) && (has(self.labelSelector.matchLabels)
                      && size(self.labelSelector.matchLabels) > 0 || has(self.labelSelector.matchExpressions)
                      && size(self.labelSelector.matchExpressions) > 0)
                    message: 'this selection narrows nothing: give name, labelSelector
                      or where, or all: true'
                  - rule: '!(has(self.__namespace__) && has(self.allNamespaces) &&
                      self.allNamespaces)'
                    message: give namespace or allNamespaces, not both
                  - rule: 'size(dyn(self)) - 0 - (has(self.apiVersion) ? 1 : 0) -
                      (has(self.kind) ? 1 : 0) - (has(self.kinds) ? 1 : 0) - (has(self.__namespace__)
                      ? 1 : 0) - (has(self.allNamespaces) ? 1 : 0) - (has(self.name)
                      ? 1 : 0) - (has(self.labelSelector) ? 1 : 0) - (has(self.where)
                      ? 1 : 0) - (has(self.all) ? 1 : 0) - (has(self.inventory) ?
                      1 : 0) == 0'
                    message: a field is unknown or null; the fields here are apiVersion,
                      kind, kinds, namespace, allNamespaces, name, labelSelector,
                      where, all, inventory; `teardown validate` gives the line
                    messageExpression: '''a field is unknown or null in %s; the fields
                      here are apiVersion, kind, kinds, namespace, allNamespaces,
                      name, labelSelector, where, all, inventory; `teardown validate`
                      gives the line''.format([dyn(google.protobuf.Value{list_value:
                      dyn([self] + [self])})[0]])'
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 64
              changes:
                description: Edits of shared objects, undone when they leave this
                  list or the tracker is deleted.
                type: array
                items:
                  type: object
                  properties:
                    target:
                      type: object
                      properties:
                        apiVersion:
                          description: The object's group and version.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$
                        kind:
                          description: The object's kind.
                          type: string
                          maxLength: 63
                          pattern: ^[A-Za-z][-A-Za-z0-9]*$
                        name:
                          description: The object's name.
                          type: string
                          maxLength: 4096
                          minLength: 1
                        namespace:
                          type: string
                          maxLength: 4096
                          minLength: 1
                          description: The object's namespace, if it has one.
                          nullable: true
                      required:
                      - apiVersion
                      - kind
                      - name
                      description: The object to change.
                      x-kubernetes-validations:
                      - rule: self.apiVersion != 'v1' || self.kind != 'Secret'
                        message: 'a Secret cannot be a target: the tracker''s status
                          would show its original values'
                      - rule: 'size(dyn(self)) - 3 - (has(self.__namespace__) ? 1
                          : 0) == 0'
                        message: a field is unknown or null; the fields here are apiVersion,
                          kind, name, namespace; `teardown validate` gives the line
                        messageExpression: '''a field is unknown or null in %s; the
                          fields here are apiVersion, kind, name, namespace; `teardown
                          validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                          dyn([self] + [self])})[0]])'
                      x-kubernetes-preserve-unknown-fields: true
                    merge:
                      type: object
                      description: A JSON merge patch.
                      x-kubernetes-preserve-unknown-fields: true
                    add:
                      description: Items to add to lists.
                      type: array
                      items:
                        type: object
                        properties:
                          path:
                            description: A JSON pointer to a list, which is created
                              if it is missing.
                            type: string
                            maxLength: 4096
                            minLength: 1
                          item:
                            description: What to append, unless the list has it already.
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - path
                        - item
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - rule: size(dyn(self)) - 2 == 0
                          message: a field is unknown or null; the fields here are
                            path, item; `teardown validate` gives the line
                          messageExpression: '''a field is unknown or null in %s;
                            the fields here are path, item; `teardown validate` gives
                            the line''.format([dyn(google.protobuf.Value{list_value:
                            dyn([self] + [self])})[0]])'
                      maxItems: 64
                  required:
                  - target
                  x-kubernetes-preserve-unknown-fields: true
                  x-kubernetes-validations:
                  - rule: 'size(dyn(self)) - 1 - (has(self.merge) ? 1 : 0) - (has(self.add)
                      ? 1 : 0) == 0'
                    message: a field is unknown or null; the fields here are target,
                      merge, add; `teardown validate` gives the line
                    messageExpression: '''a field is unknown or null in %s; the fields
                      here are target, merge, add; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                      dyn([self] + [self])})[0]])'
                maxItems: 64
              serviceAccount:
                type: object
                properties:
                  name:
                    description: The account's name.
                    type: string
                    maxLength: 4096
                    minLength: 1
                  namespace:
                    description: The account's namespace.
                    type: string
                    maxLength: 4096
                    minLength: 1
                required:
                - name
                - namespace
                description: Objects are read and written as this account.
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: size(dyn(self)) - 2 == 0
                  message: a field is unknown or null; the fields here are name, namespace;
                    `teardown validate` gives the line
                  messageExpression: '''a field is unknown or null in %s; the fields
                    here are name, namespace; `teardown validate` gives the line''.format([dyn(google.protobuf.Value{list_value:
                    dyn([self] + [self])})[0]])'
                nullable: true
            x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-validations:
            - rule: 'size(dyn(self)) - 0 - (has(self.adopt) ? 1 : 0) - (has(self.changes)
                ? 1 : 0) - (has(self.serviceAccount) ? 1 : 0) <= (oldSelf.hasValue()
                ? size(dyn(oldSelf.value())) - 0 - (has(oldSelf.value().adopt) ? 1
                : 0) - (has(oldSelf.value().changes) ? 1 : 0) - (has(oldSelf.value().serviceAccount)
                ? 1 : 0) : 0)'
              message: a field is unknown or null; the fields here are adopt, changes,
                serviceAccount; `teardown validate` gives the line
              messageExpression: '''a field is unknown or null in %s; the fields here
                are adopt, changes, serviceAccount; `teardown validate` gives the
                line''.format([dyn(google.protobuf.Value{list_value: dyn([self] +
                [self])})[0]])'
              optionalOldSelf: true
            description: What is asked for.
          status:
            type: object
            properties:
              observedGeneration:
                description: The generation that this describes.
                type: integer
              conditions:
                description: 'Ready: whether all is adopted and applied, or what it
                  waits for.'
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                    observedGeneration:
                      description: The generation that this describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
              owned:
                description: How many objects of `kinds` have a reference to it.
                type: integer
              objects:
                description: The first 20 objects that its deletion waits for.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it has one.
                      type: string
                    note:
                      description: What holds it, or why it is kept.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
              kinds:
                description: Where objects may have a reference to it.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: The kind's group and version.
                      type: string
                    kind:
                      description: The kind.
                      type: string
                    namespace:
                      description: The namespace. Absent for all of them.
                      type: string
                  required:
                  - apiVersion
                  - kind
              orphaning:
                description: Whether it was deleted with --cascade=orphan.
                type: boolean
              changes:
                description: The undo log.
                type: array
                items:
                  type: object
                  properties:
                    target:
                      type: object
                      properties:
                        apiVersion:
                          description: The group and version that the change was made
                            in.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: The object's namespace, if it has one.
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      description: The object that is changed.
                    entry:
                      description: The edits, and the values that they replaced.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - target
                  - entry
              cause:
                description: The webhook or the like that keeps it from Ready.
                type: object
                properties:
                  type:
                    description: The sort of cause, such as WebhookFailed.
                    type: string
                  name:
                    description: The name of the thing at fault.
                    type: string
                required:
                - type
            description: What the controller has observed.
        x-kubernetes-preserve-unknown-fields: true
        x-kubernetes-validations:
        - rule: 'size(dyn(self)) - 3 - (has(self.spec) ? 1 : 0) - (has(self.status)
            ? 1 : 0) <= (oldSelf.hasValue() ? size(dyn(oldSelf.value())) - 3 - (has(oldSelf.value().spec)
            ? 1 : 0) - (has(oldSelf.value().status) ? 1 : 0) : 0)'
          message: a field is unknown or null; the fields here are apiVersion, kind,
            metadata, spec, status; `teardown validate` gives the line
          messageExpression: '''a field is unknown or null in %s; the fields here
            are apiVersion, kind, metadata, spec, status; `teardown validate` gives
            the line''.format([dyn(google.protobuf.Value{list_value: dyn([self] +
            [self])})[0]])'
          optionalOldSelf: true
