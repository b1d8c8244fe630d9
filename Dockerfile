FROM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /out/ ./cmd/...

# The sample application, and a shell for docker-compose.yml's setup.
FROM alpine:3.22 AS demo
COPY --from=build /out/ /usr/local/bin/
# A new volume takes its owner from the folder that it covers.
RUN mkdir /config /secrets && chown 65532:65532 /config /secrets
USER 65532:65532

# Turnike alone. This last stage is what `docker build .` makes.
FROM scratch AS turnike
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/turnike /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["turnike"]
