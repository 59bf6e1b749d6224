# Build from the repository's root: docker build -f images/kubectl-registry/Dockerfile .
FROM golang:1.26 AS build
ARG VERSION=dev
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.version=${VERSION}" -o /kubectl-registry ./images/kubectl-registry

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /kubectl-registry /
USER 65532:65532
ENTRYPOINT ["/kubectl-registry"]
