# From the top of the repository:
#   make build && docker build -f packaging/kubernetes/Dockerfile -t vipsmith bin
FROM debian:stable-slim AS certificates
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates

FROM scratch
COPY --from=certificates /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY vipsmith /usr/bin/vipsmith
ENTRYPOINT ["/usr/bin/vipsmith"]
