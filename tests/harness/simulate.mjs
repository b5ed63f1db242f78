// Decides requests with @cloud-copilot/iam-simulate. Reads {policies, requests} and prints one result for each request.
import { json } from "node:stream/consumers";
import { anonymousPrincipal, runSimulation, runUnsafeSimulation } from "@cloud-copilot/iam-simulate";

const allow = (more) => ({
  Version: "2012-10-17",
  Statement: [{ Effect: "Allow", Action: "*", Resource: "*", ...more }],
});
const level = (policies) => [
  { orgIdentifier: "ou", policies: policies.map((policy, n) => ({ name: `${n}`, policy })) },
];
const { policies, requests } = await json(process.stdin);

async function decide({ principal, action, resource, owner, context, inside, owned, checked, identity, trust }) {
  const simulation = {
    request: {
      principal: principal ?? anonymousPrincipal,
      action,
      resource: { resource, accountId: owner },
      contextVariables: context,
    },
    // The worst case: the caller may do anything, and the resource admits anyone.
    identityPolicies: principal?.startsWith("arn:") ? [{ name: "all", policy: allow() }] : [],
    resourcePolicy: resource === "*" || !checked ? undefined : allow({ Principal: "*" }),
    serviceControlPolicies: inside ? level([allow(), ...policies.SCP]) : [],
    resourceControlPolicies: owned ? level([allow({ Principal: "*" }), ...policies.RCP]) : [],
  };
  if (identity) Object.assign(simulation, { identityPolicies: [{ name: "own", policy: identity }], resourcePolicy: trust });
  if (!checked) return runUnsafeSimulation(simulation, {});
  // A checked run adds RCPFullAWSAccess itself, and refuses a policy, action or resource that AWS would refuse.
  simulation.resourceControlPolicies = owned ? level(policies.RCP) : [];
  const answer = await runSimulation(simulation, {});
  if (answer.errors) return JSON.stringify(answer.errors);
  const ignored = answer.result?.ignoredContextKeys?.filter((key) => !key.startsWith("aws:"));
  return ignored?.length ? `has no key ${ignored}` : answer.overallResult;
}

const results = [];
for (const request of requests) results.push(await decide(request));
console.log(JSON.stringify(results));
