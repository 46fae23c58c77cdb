"""Trains a fleet, sets an algorithm of your own beside two others, and plots both."""

import risfleet


class Greedy(risfleet.Algorithm):
    def run(self, round):
        updates = yield dict.fromkeys(round.sites, round.train(report_loss=True))
        return max(updates.values(), key=lambda update: update.loss).weights


run = risfleet.run("four-surfaces", rounds=50)
print(run)  # pandas.DataFrame(run.curves) has every test of every site.
run.plot("Test accuracy").figure.savefig("accuracy.png")

study = risfleet.compare("four-surfaces", algorithms=["fedavg", "fgdra-smooth", Greedy], seeds=2, rounds=50)
study.plot("Worst site's accuracy by rounds").figure.savefig("comparison.png")
