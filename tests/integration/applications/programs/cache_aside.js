// Usage: node cache_aside.js PRIMARY_PORT REPLICA_PORT
const { createClient } = require("redis");

async function main() {
  const [primary, replica] = process.argv.slice(2).map((port) => createClient({ url: `redis://127.0.0.1:${port}` }));
  await Promise.all([primary.connect(), replica.connect()]);

  async function user(id) {
    const key = `user:${id}`;
    const cached = await replica.hGetAll(key);
    if (cached.name) return `hit ${cached.name}`;
    const name = `Zoë ${id}`;
    await primary.multi().hSet(key, { name }).expire(key, 100).zIncrBy("loads", 1, key).exec();
    await primary.wait(1, 0);
    return `miss ${name}`;
  }

  for (const id of [1, 1, 2]) console.log(await user(id));
  await primary.del("user:1");
  await primary.wait(1, 0);
  console.log(await user(1));
  console.log(await replica.zScore("loads", "user:1"));
  await Promise.all([primary.quit(), replica.quit()]);
}

main();
