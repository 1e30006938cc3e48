# From the top of the checkout: docker build -f deploy/Dockerfile -t postern .
FROM node:24-slim AS build
WORKDIR /opt/postern
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:24-slim
WORKDIR /opt/postern
COPY --from=build /opt/postern/package.json ./
COPY --from=build /opt/postern/node_modules node_modules
COPY --from=build /opt/postern/dist dist
COPY --from=build /opt/postern/assets assets
COPY --from=build /opt/postern/rules rules
# A new volume takes the owner of the folder that it is mounted on.
RUN ln -s /opt/postern/dist/cli/main.js /usr/local/bin/postern \
 && install -d -o 10001 -g 10001 /var/lib/postern /var/lib/postern/certs
ENV POSTERN_RULES=/etc/postern/rules.yaml POSTERN_STATE=/var/lib/postern
USER 10001:10001
EXPOSE 8877
ENTRYPOINT ["postern"]
CMD ["serve", "--listen", "0.0.0.0:8877"]
