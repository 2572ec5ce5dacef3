// A small operator: it keeps one JSON file for each ConfigMap of the namespace.
// Usage: node config-sync.js FOLDER
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { connect } from 'kubecred';

const folder = process.argv[2] ?? 'configmaps';
await mkdir(folder, { recursive: true });

const stopping = new AbortController();
process.once('SIGTERM', () => stopping.abort());

const kube = await connect();
const events = kube.watch(`/api/v1/namespaces/${kube.target.namespace}/configmaps`, {
  signal: stopping.signal,
  onRetry: (error) => console.error(`${error.code}: ${error.message}`),
});

for await (const { type, object } of events) {
  const file = join(folder, `${object.metadata.name}.json`);
  if (type === 'DELETED') {
    await rm(file, { force: true });
  } else {
    await writeFile(`${file}.new`, JSON.stringify(object.data ?? {}));
    await rename(`${file}.new`, file);
  }
  console.log(type, object.metadata.name);
}
