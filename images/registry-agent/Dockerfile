# Build from the repository's root: docker build -f images/registry-agent/Dockerfile .
FROM golang:1.26 AS build
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=${VERSION}" -o /registry-agent ./images/registry-agent

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /registry-agent /
USER 65532:65532
ENTRYPOINT ["/registry-agent"]
