// An OpenID provider, and an MCP server on the TypeScript SDK that takes only its tokens.
import { once } from "node:events";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import Provider, { errors } from "oidc-provider";

const METADATA = "/.well-known/oauth-protected-resource/mcp";

export async function listen() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}

// The provider's pages name a font on another host.
export function keepPagesLocal(provider) {
  provider.use(async (context, next) => {
    await next();
    context.set("content-security-policy", "default-src 'self' 'unsafe-inline'");
  });
}

export async function startServers({ deviceFlow = true } = {}) {
  const [[auth, issuer], [mcp, origin]] = [await listen(), await listen()];
  const url = `${origin}/mcp`;
  // What each server was asked for, and the tokens that were issued.
  const seen = { provider: [], statuses: [], grants: [], tokens: [] };

  const provider = new Provider(issuer, {
    scopes: ["openid", "offline_access", "tools"],
    features: {
      deviceFlow: { enabled: deviceFlow },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo(_, resource) {
          if (resource !== url) throw new errors.InvalidTarget();
          return { scope: "tools", audience: url, accessTokenFormat: "opaque" };
        },
      },
    },
  });
  provider.use(async (context, next) => {
    seen.provider.push(context.path);
    await next();
  });
  keepPagesLocal(provider);
  provider.on("grant.success", ({ oidc, body }) => {
    seen.grants.push(oidc.params.grant_type.split(":").at(-1));
    seen.tokens.push(body);
  });
  auth.on("request", provider.callback());

  mcp.on("request", async (request, response) => {
    response.on("finish", () => seen.statuses.push(response.statusCode));
    if (request.url === METADATA) {
      const metadata = { resource: url, authorization_servers: [issuer], scopes_supported: ["tools"] };
      return response.setHeader("content-type", "application/json").end(JSON.stringify(metadata));
    }
    const token = await provider.AccessToken.find(request.headers.authorization?.split(" ")[1] ?? "none");
    if (token?.aud !== url || !token.scopes.has("tools")) {
      return response.writeHead(401, { "www-authenticate": `Bearer resource_metadata="${origin}${METADATA}"` }).end();
    }
    const handler = createMcpHandler(() => {
      const server = new McpServer({ name: "protected", version: "1.0.0" });
      server.registerTool("mine", { description: `a tool of ${token.accountId}` }, () => ({ content: [] }));
      return server;
    });
    return toNodeHandler(handler)(request, response);
  });

  return {
    url,
    issuer,
    provider,
    seen,
    close: () => [auth, mcp].forEach((server) => server.close().closeAllConnections()),
  };
}
