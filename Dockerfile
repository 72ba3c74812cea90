ARG GO_IMAGE=docker.io/library/golang:1.26

# Go cross-compiles, so no platform needs an emulator.
FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY cmd cmd
COPY internal internal
COPY deploy/version.go deploy/
COPY deploy/helm/Chart.yaml deploy/helm/
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH \
    go build -trimpath -buildvcs=false -gcflags=all=-dwarf=false -ldflags "-s -w -X main.version=$VERSION" -o /nodesweep ./cmd/agent

FROM scratch
COPY --from=build /nodesweep /nodesweep
USER 65532:65532
ENTRYPOINT ["/nodesweep"]
CMD ["run"]
