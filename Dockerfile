# Debian, not Alpine: Temporal's native core needs glibc.
FROM node:22-bookworm-slim AS build
WORKDIR /opt/slipway
COPY . .
RUN npm ci --ignore-scripts && npm run build && npm prune --omit=dev --ignore-scripts
# A Site's charts need helm. This is its makers' release, checked against their checksum.
RUN SLIPWAY_CACHE_DIR=/opt/cache node --input-type=module \
  --eval "await (await import('./dist/sandbox/programs.js')).findProgram('helm')"

FROM node:22-bookworm-slim
# Temporal's core reads the system's certificate authorities, not Node's.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends ca-certificates \
  && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/slipway
COPY --from=build /opt/slipway/package.json /opt/slipway/LICENSE ./
COPY --from=build /opt/slipway/node_modules node_modules
COPY --from=build /opt/slipway/deploy deploy
COPY --from=build /opt/slipway/dist dist
COPY --from=build /opt/cache/programs/bin/helm /usr/local/bin/helm
# The cache is open to every user ID, so that the container can run as the owner of a mounted kubeconfig.
RUN chmod 755 dist/starters/cli/main.js \
  && ln -s /opt/slipway/dist/starters/cli/main.js /usr/local/bin/slipway \
  && install -d -m 1777 /var/cache/slipway
ENV NODE_ENV=production SLIPWAY_CACHE_DIR=/var/cache/slipway
# A number, so that Kubernetes can check runAsNonRoot.
USER 1000:1000
ENTRYPOINT ["slipway"]
CMD ["--help"]
