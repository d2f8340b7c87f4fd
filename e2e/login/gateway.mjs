// An OpenID provider that signs JWTs, and the official client as a host that can log in.
import { generateKeyPairSync } from "node:crypto";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import Provider from "oidc-provider";
import { keepPagesLocal, listen } from "./servers.mjs";

export function newKey(kid) {
  return { ...generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" }), kid };
}

// It issues tokens for any resource. `restart` gives it other keys, of which the first signs.
export async function startIssuer() {
  const [server, url] = await listen();
  const issuer = { url, lifetime: 600, close: () => server.close().closeAllConnections() };
  issuer.restart = (keys) => {
    const provider = new Provider(url, {
      jwks: { keys },
      scopes: ["openid", "offline_access", "tools", "other"],
      clients: [
        { client_id: "robot", client_secret: "secret", grant_types: ["client_credentials"], redirect_uris: [], response_types: [] },
      ],
      ttl: { ClientCredentials: () => issuer.lifetime },
      features: {
        clientCredentials: { enabled: true },
        registration: { enabled: true },
        resourceIndicators: {
          getResourceServerInfo: (_, audience) => ({ scope: "tools other", audience, accessTokenFormat: "jwt" }),
        },
      },
    });
    keepPagesLocal(provider);
    server.removeAllListeners("request").on("request", provider.callback());
  };
  issuer.token = async (resource, scope = "tools") => {
    const response = await fetch(`${url}/token`, {
      method: "POST",
      headers: { authorization: `Basic ${btoa("robot:secret")}` },
      body: new URLSearchParams({ grant_type: "client_credentials", resource, scope }),
    });
    return (await response.json()).access_token;
  };
  issuer.restart([newKey("first")]);
  return issuer;
}

// Connects with no settings but the server's URL. `visit` takes the person through the login page.
export async function connectOfficialClient(url, visit) {
  const [listener, origin] = await listen();
  const answer = new Promise((resolve) => {
    listener.on("request", (request, response) => {
      response.end("Logged in");
      resolve(new URL(request.url, origin).searchParams);
    });
  });
  const kept = {};
  const authProvider = {
    redirectUrl: `${origin}/callback`,
    clientMetadata: { redirect_uris: [`${origin}/callback`], token_endpoint_auth_method: "none" },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (state) => void (kept.discovery = state),
    redirectToAuthorization: (page) => visit(page.href),
  };
  const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
  const newClient = () => new Client({ name: "official", version: "1.0.0" });
  try {
    const first = transport();
    await newClient().connect(first).then(
      () => Promise.reject(new Error("it got in without a login")),
      (error) => UnauthorizedError.isInstance(error) || Promise.reject(error),
    );
    await first.finishAuth(await answer);
    const client = newClient();
    await client.connect(transport());
    return client;
  } finally {
    listener.close().closeAllConnections();
  }
}
