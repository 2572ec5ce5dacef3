// The built declarations, as a user's compiler and editor see them.
import { readFileSync } from 'node:fs';
import { symlink } from 'node:fs/promises';
import { expect, test } from 'vitest';
import { run } from '../../lab/index.js';
import { commentOf, exportedNames } from '../../scripts/surface/declarations.js';
import { ENTRY_POINTS, LIB } from '../../scripts/surface/surface.js';
import { ROOT, readerScratch } from '../support/examples.js';

const PROGRAM = `
import * as kubecred from 'kubecred';
import { connect, type ErrorFacts, KubecredError, watchClusters } from 'kubecred';
import type { AksOptions } from 'kubecred/aks';
import { createKubeConfig } from 'kubecred/client-node';
import type { EksOptions } from 'kubecred/eks';
import type { GkeOptions } from 'kubecred/gke';

type Same<A, B> = [A, B] extends [B, A] ? true : false;

function handle(error: unknown): void {
  if (!(error instanceof KubecredError)) return;
  const facts: ErrorFacts = error.details;
  const any: Same<typeof error.details.exitCode, number | undefined> = true;
  if (error.code === 'forbidden') {
    const own: Same<typeof error.details.status, number> = true;
    const foreign: Same<typeof error.details.exitCode, undefined> = true;
  } else if (error.code === 'exec-failed') {
    const own: Same<typeof error.details.stderr, string | undefined> = true;
    const foreign: Same<typeof error.details.causes, undefined> = true;
  }
}

/** The optional members that do not take undefined. */
type Strict<T> = { [K in keyof T]-?: {} extends Pick<T, K> ? (Record<K, undefined> extends Pick<T, K> ? never : K) : never }[keyof T];
type AnyStrict<T> = T extends unknown ? Strict<T> : never;
const none: Same<never, AnyStrict<
  | kubecred.ConnectOptions | NonNullable<kubecred.ConnectOptions['host']> | kubecred.Credentials | kubecred.DiagnoseOptions
  | kubecred.WatchClustersOptions | kubecred.UpgradeInit | kubecred.IssueServiceAccountOptions | kubecred.IssueUserOptions
  | kubecred.IssueKubeletClientOptions | kubecred.NewKubeconfigOptions | EksOptions | GkeOptions | AksOptions
>> = true;
const control: Same<'a', AnyStrict<{ a?: string }>> = true;

await using kube = await connect({ context: process.env.CONTEXT });
await using kubeConfig = await createKubeConfig(kube);
const onRetry = (error: KubecredError): void => handle(error);
for await (const { object } of kube.watch('/api/v1/pods', { onRetry, async onSync() {} })) {
  const generation: number | undefined = object.metadata.generation;
  const finalizers: string[] | undefined = object.metadata.finalizers;
}
for await (const { labels } of watchClusters(kube, { labelSelector: 'a=b' })) labels.a?.trim();
`;

test('a strict program compiles, with details that the code narrows', async () => {
  const scratch = await readerScratch();
  await symlink(`${ROOT}node_modules/@types`, scratch.path('node_modules/@types'));
  const flags = '--noEmit --strict --exactOptionalPropertyTypes --skipLibCheck --module nodenext --types node';
  const file = await scratch.write('main.mts', PROGRAM);
  const result = await run(`${ROOT}node_modules/.bin/tsc`, [...flags.split(' '), file], {
    cwd: scratch.dir,
    env: process.env,
  });
  expect(result).toMatchObject({ code: 0, stdout: '' });
});

test.each(Object.entries(ENTRY_POINTS))('each export of %s has a comment with an example', (_entry, file) => {
  const names = exportedNames(LIB + file);
  expect(names).not.toEqual([]);
  expect(names.filter((name) => !commentOf(LIB + file, name)?.includes('@example'))).toEqual([]);
});

test('the CycloneDX file lists what the command line bundles, and nothing that only builds it', () => {
  const { bomFormat, components } = JSON.parse(readFileSync(`${ROOT}dist/kubecred.cdx.json`, 'utf8'));
  const { packages } = JSON.parse(readFileSync(`${ROOT}package-lock.json`, 'utf8'));
  const purls = components.map(({ purl }) => purl);
  expect(bomFormat).toBe('CycloneDX');
  for (const name of ['commander', 'js-yaml', '@peculiar/x509', 'ip-address']) {
    expect(purls).toContain(`pkg:npm/${name.replace('@', '%40')}@${packages[`node_modules/${name}`].version}`);
  }
  expect(components.map(({ name }) => name)).not.toContain('esbuild');
});
