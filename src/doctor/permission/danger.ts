// The rights that lead to more than they name, after the Kubernetes documentation's "RBAC good practices".
import { formatResource, type Right } from './right.js';

const WRITES = /^(?:create|update|patch|\*)$/;
const ANY = /./;

const DANGERS: readonly (readonly [resource: RegExp, verb: RegExp, consequence: string])[] = [
  [/^\*/, ANY, 'covers every resource, Secrets included'],
  [ANY, /^impersonate$/, 'gives all the rights of that identity'],
  [ANY, /^(?:bind|escalate)$/, 'allows granting rights that one does not hold'],
  [/^secrets$/, /^(?:get|list|watch|\*)$/, 'shows the content of Secrets, tokens included'],
  [/^secrets$/, WRITES, 'allows making a token for any service account there'],
  [
    /^pods\/(?:exec|attach|ephemeralcontainers)$/,
    ANY,
    'allows running commands in pods, with their Secrets and accounts',
  ],
  [/^pods\/portforward$/, ANY, 'reaches ports that NetworkPolicies close'],
  [
    /^(?:pods|replicationcontrollers|(?:deployments|daemonsets|statefulsets|replicasets)\.apps|(?:cron)?jobs\.batch)$/,
    WRITES,
    'allows running pods, with any Secret and service account of the namespace',
  ],
  [/^serviceaccounts\/token$/, WRITES, 'allows logging in as any service account there'],
  [/^nodes\/proxy$/, ANY, 'allows running commands in every pod of a node'],
  [/^persistentvolumes$/, WRITES, "allows mounting a node's own files"],
  [/^(?:cluster)?role(?:binding)?s\./, WRITES, 'allows passing rights on to others'],
  [/^certificatesigningrequests\..*\/approval$/, WRITES, 'can allow issuing a certificate for any user'],
  [/webhookconfigurations\./, WRITES, 'allows reading and changing every object that is written'],
  [
    /^(?:namespaces|nodes|persistentvolumes|customresourcedefinitions\.[^/]*)$/,
    /^delete/,
    'can destroy workloads and their data',
  ],
];

/** A sentence for each kind of danger among the rights. */
export function describeDangers(rights: readonly Right[]): string[] {
  const found = new Map<string, string>();
  for (const right of rights) {
    const [name, { verb }] = [formatResource(right), right];
    const consequence = DANGERS.find(([resource, verbs]) => resource.test(name) && verbs.test(verb))?.[2];
    if (consequence && !found.has(consequence))
      found.set(consequence, `This is dangerous: ${verb} on ${name} ${consequence}.`);
  }
  return [...found.values()];
}
