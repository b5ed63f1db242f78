// npm's oidc-provider on loopback, set up in the shapes of four identity providers. Prints its URL as its first line.
//
// POST /register {shape, redirect, secret} starts one with new keys, and gives its issuer.
// POST /next {claims, forge, signer} says who signs in next, with no questions asked, and how to falsify their ID token.

import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const address = ["email", "email_verified"];
const SHAPES = {
  google: { path: "", claims: { openid: ["sub", "hd"], email: address } },
  // Okta's ID token is thin: the rest comes from userinfo. An organization's own issuer gives groups only with their
  // scope, and a custom authorization server refuses that scope.
  okta: { path: "", claims: { openid: ["sub"], email: address, groups: ["groups"] }, thin: true },
  "okta custom": { path: "/oauth2/default", claims: { openid: ["sub", "groups"], email: address }, thin: true, lacks: "groups" },
  entra: {
    path: "/11111111-2222-3333-4444-555555555555/v2.0",
    claims: { openid: ["sub", "tid", "groups", "roles", "hasgroups"], email: ["email", "xms_edov"] },
    authentication: "client_secret_post",
  },
  keycloak: { path: "/realms/staff", claims: { openid: ["sub", "groups"], email: address }, encrypts: true },
};

const newKey = () => generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
const asJwk = (key, use) => ({ ...key.export({ format: "jwk" }), use, kid: randomUUID() });
const encoded = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");

let next, current;

function falsified(token, key) {
  const [header, claims] = token.split(".", 2).map((part) => JSON.parse(Buffer.from(part, "base64url")));
  if (next.signer === "nobody") return `${encoded({ alg: "none" })}.${encoded(claims)}.`;
  const body = `${encoded(header)}.${encoded({ ...claims, ...next.forge })}`;
  return `${body}.${sign("sha256", Buffer.from(body), next.signer === "stranger" ? newKey() : key).toString("base64url")}`;
}

function register({ shape, redirect, secret }) {
  const { path, claims, lacks, thin = false, encrypts = false, authentication = "client_secret_basic" } = SHAPES[shape];
  const key = newKey();
  const client = { client_id: "sandlot", client_secret: secret, token_endpoint_auth_method: authentication };
  const provider = new Provider(origin + path, {
    clients: [{ ...client, redirect_uris: [redirect] }],
    clientAuthMethods: [authentication],
    claims: { ...claims, profile: ["name"] },
    conformIdTokenClaims: thin,
    pkce: { required: () => true },
    jwks: { keys: [...(encrypts ? [asJwk(newKey(), "enc")] : []), asJwk(key, "sig")] },
    cookies: { keys: [randomUUID()] },
    features: { devInteractions: { enabled: false }, encryption: { enabled: encrypts } },
    interactions: { url: (_, { uid }) => `/interaction/${uid}` },
    findAccount: (_, accountId) => ({ accountId, claims: () => next.claims }),
  });
  provider.use(async (context, proceed) => {
    if (context.query.scope?.split(" ").includes(lacks)) context.throw(400, "invalid_scope");
    await proceed();
    if (context.body?.id_token && (next.forge || next.signer)) context.body.id_token = falsified(context.body.id_token, key);
  });
  current = { path, provider, answer: provider.callback() };
  return { issuer: provider.issuer };
}

async function interact(request, response) {
  const { provider } = current;
  const { params } = await provider.interactionDetails(request, response);
  let result = { error: "access_denied", error_description: "You are not assigned to this application." };
  if (next.claims) {
    const grant = new provider.Grant({ accountId: next.claims.sub, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    result = { login: { accountId: next.claims.sub }, consent: { grantId: await grant.save() } };
  }
  await provider.interactionFinished(request, response, result);
}

const server = createServer(async (request, response) => {
  if (request.url === "/register") return response.end(JSON.stringify(register(await json(request))));
  if (request.url === "/next") {
    next = await json(request);
    return response.end("{}");
  }
  if (!current) return response.writeHead(503).end();
  if (request.url.startsWith("/interaction/")) return interact(request, response);
  request.originalUrl = request.url;
  request.url = request.url.slice(current.path.length);
  current.answer(request, response);
});
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const origin = `http://127.0.0.1:${server.address().port}`;
console.log(origin);
