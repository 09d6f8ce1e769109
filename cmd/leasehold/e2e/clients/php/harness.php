<?php
// The PHP programs share these ways to check results.

// Predis and Laravel, as Debian has them, are older than its PHP. Any other notice fails the test.
error_reporting(E_ALL & ~E_DEPRECATED);

if (getenv('REDIS_CLIENT') === 'predis') {
    require_once 'Predis/autoload.php';
}

function equal(mixed $got, mixed $want): void
{
    if ($got !== $want) {
        throw new LogicException(sprintf('got %s, want %s', var_export($got, true), var_export($want, true)));
    }
}

// This waits for up to 30 seconds, since the machine may be busy.
function eventually(callable $read, mixed $want): void
{
    $deadline = time() + 30;
    while (($got = $read()) !== $want && time() < $deadline) {
        usleep(10_000);
    }
    equal($got, $want);
}

function run(string $title, object $client, array $checks): void
{
    $predis = getenv('REDIS_CLIENT') === 'predis';
    equal($client::class, $predis ? Predis\Client::class : Redis::class);
    printf("%s with %s on PHP %s\n", $title, $predis ? 'Predis '.Predis\Client::VERSION : 'phpredis '.phpversion('redis'), PHP_VERSION);
    foreach ($checks as $name => $check) {
        $check();
        echo "ok $name\n";
    }
    echo "all checks passed\n";
}
