version: "2"

run:
  build-tags: [integration, cluster, chaos, bench]

linters:
  default: none
  enable: [bodyclose, depguard, errcheck, errorlint, govet, staticcheck, unused]
  settings:
    depguard:
      rules:
        bytes-know-no-kubernetes:
          files:
            - "**/lib/{oci,upstream,route,proxy,containerd,manifest,store,cache,serve,collect,fill,replicate}/**"
            - "!$test"
          deny:
            - {pkg: k8s.io, desc: packages that serve bytes know nothing of Kubernetes}
            - {pkg: sigs.k8s.io/controller-runtime, desc: packages that serve bytes know nothing of Kubernetes}
            - {pkg: example.com/registry/lib/api, desc: packages that serve bytes take plain configuration}
            - {pkg: example.com/registry/lib/watch, desc: packages that serve bytes take plain configuration}
        decisions-are-pure:
          files:
            - "**/lib/{address,arbitrate,gate,layout,leadership,lifecycle,operation,placement,retention,settings,usage}/**"
            - "!$test"
          deny:
            - {pkg: k8s.io/client-go, desc: a decision is a function of its inputs and imports no client}
            - {pkg: sigs.k8s.io/controller-runtime, desc: a decision is a function of its inputs and imports no client}
            - {pkg: github.com/flant, desc: a decision is a function of its inputs and imports no client}
            - {pkg: net/http, desc: a decision is a function of its inputs and imports no client}
            - {pkg: example.com/registry/lib/upstream, desc: a decision is a function of its inputs and imports no client}
            - {pkg: example.com/registry/lib/watch, desc: a decision is a function of its inputs and imports no client}
        agent-stays-small:
          files:
            - "**/lib/{agent,nodefile,nodeinstall,nodemetrics,nodepki,oci,upstream,watch,route,proxy,containerd,pki,platform,api}/**"
            - "**/images/registry-agent/**"
            - "!$test"
          deny:
            - {pkg: github.com/flant, desc: the agent does not link addon-operator}
            - {pkg: helm.sh, desc: the agent does not link Helm}
            - {pkg: github.com/prometheus, desc: the agent does not link protobuf}
            - {pkg: github.com/distribution/distribution, desc: the agent does not link distribution}
        product-imports-no-test-code:
          files: ["**/{lib,hooks,images}/**", "!$test"]
          deny:
            - {pkg: example.com/registry/tests, desc: only tests may use the test support}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
