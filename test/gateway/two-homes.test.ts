// Plays the same ordinary actions in two homes, one with the agent and one without, against two real API servers.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { CLI, stdoutOf } from '../../lab/index.js';
import { findLogin } from '../../src/cli/login/find-login.js';
import { createHost } from '../../src/core/host.js';
import { findAgent } from '../../src/gateway/agent/control-client.js';
import { locateAgent } from '../../src/gateway/agent/state.js';
import { useCluster } from '../support/fixtures.js';
import { fc } from '../support/property.js';
import { exportFor, machine, readYaml, setContexts, shellPlugin, startAgent } from './support.js';

const clusters = { one: useCluster(), two: useCluster() };
const SEQUENCES = Math.ceil(fc.readConfigureGlobal().numRuns / 10);

// Given a kubeconfig with no server, kubectl would try localhost:8080. It needs no garbage collector for one request.
const QUIET = { KUBERNETES_MASTER: 'http://127.0.0.1:0', GOGC: 'off', GOMAXPROCS: '1' };

const PEOPLE = ['admin', 'viewer', 'carol'];
const [person, context] = [fc.constantFrom(...PEOPLE), fc.constantFrom('prod', 'staging', 'cloud', 'new')];
const [name, cluster] = [fc.constantFrom('prod', 'staging', 'cloud'), fc.constantFrom('one', 'two')];

const choice = fc.oneof(
  fc.tuple(fc.constant('use-context'), context),
  fc.tuple(fc.constant('set-context'), name, fc.constantFrom('--namespace=a', '--namespace=b', '--namespace=')),
);
const change = fc.oneof(
  fc.tuple(
    fc.constant('set-credentials'),
    name,
    person.map((token) => `--token=${token}`),
  ),
  fc.tuple(
    fc.constant('set-credentials'),
    fc.constant('staging'),
    person.map((role) => `--exec-env=CORP_ROLE=${role}`),
  ),
  fc.tuple(
    fc.constant('unset'),
    name.map((user) => `users.${user}.token`),
  ),
  fc.tuple(
    fc.constant('set-context'),
    context,
    name.map((each) => `--cluster=${each}`),
    name.map((each) => `--user=${each}`),
  ),
  fc.tuple(fc.constant('rename-context'), name, fc.constant('new')),
  fc.tuple(fc.constantFrom('delete-context', 'delete-user'), name),
);
const action = fc.oneof(
  {
    weight: 3,
    arbitrary: fc.record({
      set: fc.constantFrom('CORP_ROLE', 'AWS_PROFILE'),
      to: fc.option(person, { nil: undefined }),
    }),
  },
  { weight: 6, arbitrary: fc.record({ choose: choice, inSource: fc.boolean() }) },
  { weight: 6, arbitrary: fc.record({ change, inSource: fc.boolean() }) },
  { weight: 3, arbitrary: fc.record({ update: context, cluster, token: person, inSource: fc.boolean() }) },
  { weight: 2, arbitrary: fc.record({ account: person }) },
  {
    weight: 3,
    arbitrary: fc.record({ env: fc.constantFrom('--read-only', '--read-only', '--unset', '--no-limits', '') }),
  },
  { weight: 1, arbitrary: fc.constant({ restart: true }) },
);
const STARTUP = ['bash', '-c', `eval "$(${CLI} agent env 2>/dev/null)"; exec "$@"`, 'bash'];
const wrapper = fc.oneof(
  { weight: 24, arbitrary: fc.constant([]) },
  { weight: 1, arbitrary: fc.constant([CLI, 'run', '--', CLI, 'run', '--']) },
  { weight: 1, arbitrary: fc.constant([CLI, 'run', '--files', '--']) },
  { weight: 2, arbitrary: name.map((each) => [CLI, 'run', '--context', each, '--', ...STARTUP]) },
);
const sequence = fc.record({ actions: fc.array(action, { minLength: 1, maxLength: 5 }), wrapper });

async function createHome() {
  const scratch = await machine();
  await scratch.link('kubectl', clusters.one.kubectlPath);
  const corp = await shellPlugin(scratch, '"${CORP_ROLE-carol}"');
  const script = readFileSync(corp.exec.command, 'utf8').replace(
    '${CORP_ROLE-carol}',
    () => '${AWS_PROFILE-$(cat ~/.aws/credentials)}',
  );
  const aws = {
    ...corp.exec,
    command: await scratch.write('aws', script, 0o700),
    args: ['eks', 'get-token', '--cluster-name', 'x'],
  };
  const home = {
    scratch,
    source: scratch.path('home/.kube/config'),
    env: {},
    run: ([command, ...args], more) =>
      scratch.run(command, args, { input: '', env: { ...QUIET, ...home.env, ...more } }),
    async reset(env) {
      home.env = env;
      await scratch.write('home/.aws/credentials', 'admin');
      await setContexts(
        scratch,
        { name: 'prod', cluster: clusters.one.cluster, user: { token: 'admin' } },
        { name: 'staging', cluster: clusters.two.cluster, user: corp, namespace: 'a' },
        { name: 'cloud', cluster: clusters.two.cluster, user: { exec: aws } },
      );
    },
  };
  await home.reset({});
  return home;
}

/** As `aws eks update-kubeconfig`: three whole entries and the current context, with no lock. */
function updateKubeconfig(file, { update: name, cluster, token }) {
  const config = readYaml(file);
  const entries = { cluster: clusters[cluster].cluster, user: { token }, context: { cluster: name, user: name } };
  for (const [kind, fields] of Object.entries(entries)) {
    config[`${kind}s`] = [...(config[`${kind}s`] ?? []).filter((each) => each.name !== name), { name, [kind]: fields }];
  }
  writeFileSync(
    file,
    stringify({ ...config, 'current-context': name }, { lineWidth: 0, aliasDuplicateObjects: false }),
  );
}

/** Nobody has any right, so the refusal names the user, whose name holds the cluster, and the namespace. */
async function whereIs(home, wrapper) {
  const { stderr } = await home.run([...wrapper, 'kubectl', 'get', 'configmap', 'x']);
  // With no credential, kubectl asks for a user name, and kubecred never asks. Neither is logged in.
  const [, user, namespace] = /User "(\w+@\w+)" cannot get .* namespace "(\w+)"/.exec(stderr) ?? [];
  return { place: user && `${user} in ${namespace}`, user, code: /\[([a-z]+(?:-[a-z]+)*)\]/.exec(stderr)?.[1], stderr };
}

/** Outside a run it is called in this process, which halves the time of a sequence. */
async function whoami(home, wrapper) {
  if (wrapper.length > 0)
    return JSON.parse((await home.run([...wrapper, CLI, 'whoami', '-o', 'json'])).stdout || '{}').username;
  const host = createHost({
    env: { ...home.scratch.env, ...QUIET, ...home.env },
    cwd: home.scratch.dir,
    interactive: false,
  });
  return (await findLogin({}, host, new AbortController().signal).catch(() => undefined))?.identity?.username;
}

test('every request has the cluster, user and namespace that it has with no agent', {
  timeout: 60_000 + SEQUENCES * 15_000,
}, async ({ task }) => {
  for (const [suffix, { tokens }] of Object.entries(clusters)) {
    for (const token of PEOPLE) tokens.mint({ token, user: `${token}@${suffix}`, groups: [] });
  }
  const homes = await Promise.all([createHome(), createHome()]);
  const [plain, served] = homes;
  const main = await startAgent(served.scratch, { env: { CORP_ROLE: 'admin', AWS_PROFILE: 'admin' } });
  const paths = locateAgent(createHost({ env: served.scratch.env }));
  const catchUp = async () => (await findAgent(paths)).ask('sync', {});
  const isLimited = () => ![main, undefined].includes(served.env.KUBECONFIG);
  const both = (work) => Promise.all(homes.map(work));

  const play = async (step) => {
    if (step.set) return both((home) => (home.env[step.set] = step.to));
    if (step.account) return both(({ scratch }) => scratch.write('home/.aws/credentials', step.account));
    if (step.restart) return stdoutOf(served.run([CLI, 'agent', 'restart'], { CORP_ROLE: 'admin' }));
    if (step.env !== undefined) {
      served.env.KUBECONFIG = await exportFor(served.scratch, step.env ? [step.env] : [], { env: served.env }).catch(
        (error) => {
          if (step.env !== '--unset' || !(error instanceof TypeError)) throw error;
        },
      );
      return undefined;
    }
    // A limited shell keeps its choices to itself and takes no other change, so it is given no edit that needs more.
    const isSafe = step.choose ? !step.inSource : step.inSource && /credentials|unset|user/.test(step.change?.[0]);
    if (isLimited() && !isSafe) return undefined;
    // The two files are in step a moment after either is written. Requests do not wait for that, but another writer must.
    const file = step.inSource ? served.source : (served.env.KUBECONFIG ?? served.source);
    if (file !== served.lastWritten) await catchUp();
    served.lastWritten = file;
    if (step.update) {
      // A real tool takes a while to start.
      await catchUp();
      return [plain.source, file].forEach((each) => updateKubeconfig(each, step));
    }
    const args = step.choose ?? step.change;
    // In a limited shell, kubectl would create a context that the source has lost.
    if (isLimited() && args[0] === 'set-context' && !readYaml(file).contexts.some((each) => each.name === args[1]))
      return undefined;
    const [expected, result] = await both((home) =>
      home.run(['kubectl', 'config', ...args], home === served && { KUBECONFIG: file }),
    );
    expect.soft(result.code, `${JSON.stringify(step)}\n${result.stderr}`).toBe(expected.code);
    return undefined;
  };

  const counts = { same: 0, bothFail: 0, refusedOnce: 0, refused: 0 };
  let failed = 0;
  for (const [index, { actions, wrapper }] of fc.sample(sequence, SEQUENCES).entries()) {
    const story = `sequence ${index}: ${JSON.stringify([actions, wrapper])}`;
    await catchUp();
    await both((home) => home.reset(home === served ? { KUBECONFIG: main } : {}));
    await catchUp();
    for (const step of actions) {
      await play(step).catch((cause) => Promise.reject(new Error(story, { cause })));
    }
    const [expected, first] = await both((home) => whereIs(home, wrapper));
    // Only a command that starts while the files are out of step is refused, and then it works when it is run again.
    const isEarly = !first.place && expected.place && first.code !== 'gateway-marker-invalid';
    const found = isEarly ? await catchUp().then(() => whereIs(served, wrapper)) : first;
    if (isEarly)
      expect
        .soft(
          first.code ?? (/does not exist|not found|refused/.test(first.stderr) && 'no such context yet'),
          `${story}\n${first.stderr}`,
        )
        .toBeTruthy();
    // --files would give a limited shell the real credential.
    if (isLimited() && wrapper.includes('--files') && found.code === 'gateway-marker-invalid') counts.refused += 1;
    else {
      expect.soft(found.place, `${story}\n${found.stderr}\n${expected.stderr}`).toBe(expected.place);
      counts[isEarly ? 'refusedOnce' : expected.place ? 'same' : 'bothFail'] += 1;
      expect.soft(await whoami(served, wrapper), story).toBe(expected.user);
    }
    // A long run shows each mismatch at once.
    const { errors = [] } = task.result;
    for (const { message } of errors.slice(failed)) console.log(message);
    failed = errors.length;
    if ((index + 1) % 100 === 0) console.log(JSON.stringify({ ...counts, failed }));
  }
  console.log(JSON.stringify(counts));
  expect(counts.same).toBeGreaterThan(SEQUENCES / 2);
});
