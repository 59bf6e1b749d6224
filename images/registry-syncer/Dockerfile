# Build from the repository's root: docker build -f images/registry-syncer/Dockerfile .
FROM golang:1.26 AS build
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=${VERSION}" -o /registry-syncer ./images/registry-syncer
RUN CGO_ENABLED=0 go build -tags=grpcnotrace -trimpath -ldflags="-s -w -X main.version=${VERSION}" -o /registry-installer ./images/registry-installer

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /registry-syncer /registry-installer /
USER 65532:65532
ENTRYPOINT ["/registry-syncer"]
