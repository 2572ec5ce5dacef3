// The real API server judges the parser, through its audit log, and the evaluator, through its RBAC.
// KUBECRED_RUNS is the number of role sets, divided by 10. Each gets 200 requests.
import { randomUUID } from 'node:crypto';
import { readFileSync, truncateSync } from 'node:fs';
import { connect } from 'node:http2';
import { expect, onTestFinished, test } from 'vitest';
import { bodyOf, startCluster, until } from '../../lab/index.js';
import { authorize } from '../../src/gateway/policy/authorize.js';
import { parseRequestInfo } from '../../src/gateway/policy/request-info.js';
import { parseRules } from '../../src/kube/rules-file.js';
import { owned, testScratch } from '../support/fixtures.js';
import { fc } from '../support/property.js';
import { RBAC, role, yamlOf } from './support.js';

const { seed, numRuns } = fc.readConfigureGlobal();
const REQUESTS_PER_SET = 200;

const one = (text) => fc.constantFrom(...text.split(' '));
const some = (text, minLength = 1) => fc.subarray(text.split(' '), { minLength });
const mostly = (usual, odd, weight = 6) => fc.oneof({ arbitrary: usual, weight }, { arbitrary: odd, weight: 1 });
const nothing = fc.constant('');

const resourceRule = fc.record({
  apiGroups: fc.subarray(['', 'apps', 'example.test', '*'], { minLength: 1 }),
  resources: some('pods secrets namespaces deployments pods/log pods/exec */status */scale pods/* namespaces/finalize'),
  resourceNames: mostly(fc.constant([]), some('web db shop * a:b a#b'), 1),
  verbs: mostly(some('get list watch create update patch delete deletecollection'), fc.constant(['*'])),
});
const anyRule = mostly(
  resourceRule,
  resourceRule.map((rule) => ({ ...rule, resources: ['*'] })),
);
const urlRule = fc.record({ nonResourceURLs: some('/extra /extra/* /ext* /other/** /'), verbs: some('get post head') });
const roleSet = fc.tuple(
  fc.array(mostly(anyRule, urlRule, 2), { maxLength: 2 }).map((rules) => role(undefined, ...rules)),
  fc.array(anyRule, { maxLength: 3 }).map((rules) => role('shop', ...rules)),
  fc.array(anyRule, { maxLength: 2 }).map((rules) => role('watch', ...rules)),
);

const resourcePath = fc
  .tuple(
    one('api/v1 api/v1 api/v1 apis/apps/v1 apis/example.test/v1 api/v2'),
    mostly(nothing, one('watch watch watch proxy')),
    mostly(one('namespaces/shop namespaces/shop namespaces/watch namespaces/other namespaces'), nothing, 3),
    mostly(one('pods pods secrets deployments namespaces status finalize queue_Length'), nothing),
    mostly(one('web db shop a:b * watch proxy status a%23b a%3F%5C;b'), nothing, 1),
    mostly(nothing, one('log exec status scale finalize proxy proxy/a/b proxy/%2F//x log/more'), 2),
  )
  .map((parts) => `/${parts.filter(Boolean).join('/')}`);
const otherPath = one(
  '/ /api /api/v1 /apis/apps /apis/apps/v1 /version /version/x /livez /extra /extra/a /extras /other/a /API/v1/pods /apis/api/v1',
);

const escape = (text) => [...Buffer.from(text)].map((byte) => `%${byte.toString(16).padStart(2, '0')}`).join('');
/** Changes one character, or the end, into another spelling. */
const respell = (texts) =>
  fc.tuple(texts, fc.nat(), fc.nat(13)).map(([text, at, how]) => {
    const index = 1 + (at % Math.max(text.length - 1, 1));
    const [before, character, after] = [text.slice(0, index), text.charAt(index), text.slice(index + 1)];
    const odd = [
      escape(character),
      escape(character).toUpperCase(),
      escape(escape(character)),
      character.toUpperCase(),
    ];
    const inserted = ['/', '/./', '/../', ';', '%00', '\\', '%c5%bf', '+', '%'].map((extra) => character + extra);
    return how === 13 ? text + '/' : before + [...odd, ...inserted][how] + after;
  });

const parameter = fc.oneof(
  one('watch watch= watch=1 watch=0 watch=true watch=false watch=FALSE watch=no watch=00 Watch=1 watch=fal%C5%BFe'),
  one('= == != =db,metadata.name= =web,a=b, =a/ =%5C, =web,x').chain((operator) =>
    one('web db shop a:b .. %25').map((name) => `fieldSelector=metadata.name${operator}${name}`),
  ),
  one('web db shop').map((name) => `fieldSelector=metadata.name%3D${name}`),
  one(
    'fieldSelector= fieldSelector=a=b,metadata.name=web fieldSelector=+metadata.name=web fieldSelector=,metadata.name=db',
  ),
  one('a=b !a a+in+(b,c) a.b/c!=d,e in+in+(in) a=( -a a%3E1 A/b=c a=b,').map((labels) => `labelSelector=${labels}`),
  one(
    'limit=5 limit= limit=x limit=-1 timeoutSeconds=1 timeoutSeconds=1s dryRun=All sendInitialEvents=x a=%zz a;b ?watch=1',
  ),
);
const request = fc.record({
  method: mostly(one('GET GET GET GET POST PUT PATCH DELETE'), one('HEAD HEAD OPTIONS PURGE')),
  path: ((paths) => mostly(paths, respell(paths), 3))(mostly(resourcePath, otherPath)),
  query: fc.array(mostly(parameter, respell(parameter)), { maxLength: 3 }),
});

function parse({ method, target }) {
  try {
    return parseRequestInfo(method, target);
  } catch (error) {
    if (error.code !== 'policy-request-unclear') throw error;
  }
}

/** An audit event in the parser's terms. */
function infoOf({ verb, objectRef: ref, requestURI }) {
  if (!ref) return { verb, path: decodeURIComponent(requestURI.split('?')[0]) };
  const { apiGroup: group = '', apiVersion: version, resource, subresource = '', name = '', namespace = '' } = ref;
  return { verb, group, version, resource, subresource, name, namespace };
}

test('the parser agrees with the audit log, and the evaluator with RBAC', { timeout: 3_600_000 }, async () => {
  const scratch = await testScratch();
  const rules = [{ level: 'Metadata', userGroups: ['generated'] }];
  const policy = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages: ['RequestReceived'], rules };
  const log = scratch.path('audit.log');
  const apiServerFlags = {
    'audit-policy-file': await scratch.write('policy.yaml', yamlOf(policy)),
    'audit-log-path': log,
    // The namespaces do not exist, so an allowed request has nothing to delete.
    'disable-admission-plugins': 'NamespaceLifecycle',
  };
  const cluster = await owned(startCluster({ apiServerFlags }));
  const totals = { generated: 0, unclear: 0, allowed: 0, forbidden: 0 };

  for (const [set, roles] of fc.sample(roleSet, { seed, numRuns: Math.ceil(numRuns / 10) }).entries()) {
    const user = `user-${set}`;
    for (const { kind, metadata, ...rest } of roles) {
      const root = `/apis/${RBAC}${metadata.namespace ? `/namespaces/${metadata.namespace}` : ''}/${kind.toLowerCase()}`;
      const binding = { roleRef: { kind, name: user }, subjects: [{ kind: 'User', name: user }] };
      await bodyOf(cluster.request('POST', `${root}s`, { ...rest, kind, metadata: { name: user } }));
      await bodyOf(cluster.request('POST', `${root}bindings`, { ...binding, metadata: { name: user } }));
      // The authorizer's cache is filled by a watch, so a later object shows that it has the earlier ones.
      const probe = { metadata: { name: `${user}-probe` } };
      const rule = { apiGroups: ['probe'], resources: [kind.toLowerCase()], verbs: ['get'] };
      await bodyOf(cluster.request('POST', `${root}s`, { ...probe, rules: [rule] }));
      const probeBinding = { roleRef: { kind, ...probe.metadata }, subjects: [{ kind: 'User', ...probe.metadata }] };
      await bodyOf(cluster.request('POST', `${root}bindings`, { ...probe, ...probeBinding }));
      const resourceAttributes = { group: 'probe', resource: rule.resources[0], verb: 'get', ...metadata };
      const spec = { user: probe.metadata.name, resourceAttributes };
      const review = () => cluster.request('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
      await until(async () => (await review()).body.status.allowed);
    }

    const { cert, key } = await cluster.issueCertificate(user, { groups: ['generated'] });
    const session = connect(cluster.server, { ca: cluster.ca.cert, cert, key: key.reveal() });
    onTestFinished(() => session.destroy());
    const generated = fc.sample(request, { seed: seed * 100_000 + set, numRuns: REQUESTS_PER_SET });
    const requests = generated.map(({ method, path, query }) => {
      const target = query.length > 0 ? [path, query.join('&')].join('?') : path;
      return { id: randomUUID(), method, target, info: parse({ method, target }) };
    });
    // What the parser refuses never reaches a server.
    const clear = requests.filter(({ info }) => info);
    const send = ({ id, method, target }) =>
      new Promise((resolve) => {
        const stream = session.request({ ':method': method, ':path': target, 'audit-id': id }, { endStream: true });
        stream
          .on('response', () => stream.close(8))
          .on('error', () => {})
          .on('close', resolve)
          .resume();
      });
    for (let at = 0; at < clear.length; at += 20) await Promise.all(clear.slice(at, at + 20).map(send));
    const events = await until(() => {
      const lines = readFileSync(log, 'utf8').split('\n').slice(0, -1);
      const byId = new Map(lines.map((line) => JSON.parse(line)).map((event) => [event.auditID, event]));
      expect(
        clear.filter(({ id }) => !byId.has(id)),
        'requests with no audit event',
      ).toEqual([]);
      return byId;
    });
    session.destroy();
    truncateSync(log);

    const limits = { rules: { file: 'rules', roles: parseRules(yamlOf(...roles), 'rules') } };
    for (const { id, method, target, info } of clear) {
      const event = events.get(id);
      const allowed = event.annotations['authorization.k8s.io/decision'] === 'allow';
      const line = [method, target].join(' ');
      expect(info, line).toEqual(infoOf(event));
      expect(!authorize(limits, info), `${line} under ${JSON.stringify(roles)}`).toBe(allowed);
      totals[allowed ? 'allowed' : 'forbidden']++;
    }
    totals.generated += requests.length;
    totals.unclear += requests.length - clear.length;
  }
  console.log(`seed ${seed}: ${JSON.stringify(totals)}`);
  for (const count of Object.values(totals)) expect(count).toBeGreaterThan(totals.generated / 20);
});
