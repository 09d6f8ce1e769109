# From the top of the checkout:
#   docker build -f deploy/Dockerfile --build-arg RELEASE=v1.2.3 -t leasehold:v1.2.3 .

FROM --platform=$BUILDPLATFORM golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH RELEASE
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -pgo=cmd/leasehold/cpu.pgo -trimpath -ldflags "-s -w -X main.release=$RELEASE" -o /out/leasehold ./cmd/leasehold
RUN mkdir /out/state && echo 'leasehold:x:65532:65532::/var/lib/leasehold:/sbin/nologin' >/out/passwd

# Compose registers its clusters from this stage, which has a shell and valkey-cli.
FROM valkey/valkey:9.1.5 AS register
COPY --from=build /out/leasehold /usr/local/bin/leasehold
USER valkey

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/passwd /etc/passwd
COPY --from=build --chown=65532:65532 /out/state /var/lib/leasehold
COPY --from=build /out/leasehold /usr/local/bin/leasehold
# A number, since Kubernetes cannot tell from a name that the user is not root.
USER 65532:65532
ENV LEASEHOLD_STATE_DIR=/var/lib/leasehold
EXPOSE 6380 8080 9080 9380
ENTRYPOINT ["/usr/local/bin/leasehold"]
