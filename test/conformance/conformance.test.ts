import { readdirSync, readFileSync } from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { delimiter } from 'node:path';
import { describe, test } from 'vitest';
import { CLI, createScratch, fetchBinaries } from '../../lab/index.js';
import { whyMissing } from '../support/needs.js';
import { readPluginLog, writeCaseFile } from './files.js';
import { judge } from './judge.js';
import { createPki } from './pki.js';
import { createExpander } from './placeholders.js';
import { startServers } from './servers.js';

const againstKubectl = process.env.KUBECRED_CONFORMANCE === 'kubectl';
const [program, ...programArgs] = againstKubectl
  ? [(await fetchBinaries()).kubectl, 'get', '--raw']
  : [process.execPath, CLI, 'request'];
const pki = await createPki();

const load = (file) => JSON.parse(readFileSync(new URL(file, import.meta.url), 'utf8'));
const cases = readdirSync(new URL('cases', import.meta.url)).flatMap((name) => load(`cases/${name}`));

async function runCase(template, { expect, onTestFinished }) {
  const scratch = await createScratch();
  onTestFinished(() => scratch.remove());
  const servers = await startServers(pki, { ipv6: template.needs === 'ipv6' });
  onTestFinished(() => servers.close());

  const expand = createExpander(pki, servers.endpoints, scratch);
  const { files = {}, env, cwd = '.', args = [], stdin, replies = [], expect: wanted } = expand(template);
  const envNames = Object.keys(wanted.plugin?.env ?? {});
  await mkdir(scratch.path(cwd), { recursive: true });
  for (const [name, file] of Object.entries(files)) await writeCaseFile(scratch, name, file, { expand, envNames });
  servers.replies.push(...replies);

  // The path comes before the flags because it is the value of kubectl's --raw.
  const result = await scratch.run(program, [...programArgs, '/version', ...args], {
    cwd,
    input: stdin,
    timeoutMs: 45_000,
    env: {
      PATH: [scratch.path('bin'), scratch.bin].join(delimiter),
      // With no server configured kubectl would try localhost:8080, which belongs to someone else.
      KUBERNETES_MASTER: servers.endpoints.decoy.url,
      ...env,
    },
  });
  const seen = { ...result, requests: servers.requests, plugin: await readPluginLog(scratch, envNames) };
  // kubectl's own words prove that a case fails for its stated reason. For kubecred, its code does.
  expect(judge(wanted, seen, { scratch, againstKubectl }), result.stderr).toEqual([]);
}

function testEach(templates) {
  for (const template of templates) {
    const reason = template.needs && whyMissing(template.needs);
    const name = reason ? `${template.name} (skipped: ${reason})` : template.name;
    test.runIf(!reason).concurrent(name, (context) => runCase(template, context));
  }
}

describe('does what kubectl does', () => testEach(cases));
if (!againstKubectl) describe('differs on purpose', () => testEach(load('departures.json')));
