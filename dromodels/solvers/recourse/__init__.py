"""A loss that is the value of a linear program: the cost of a second stage, or a sum of maxima that does not split.

    Q(x, z) = min {q·y : Wy ≥ h(x) + H(x) z} = max {π·(h(x) + H(x) z) : π in Π},   Π = {π ≥ 0 : Wᵀπ = q}

So Q is a maximum of affine pieces, one for each vertex of Π. They are far too many to list, and are found on demand.

| Module         | Its job                                                                   |
|----------------|---------------------------------------------------------------------------|
| `program`      | The linear program, and its dual's vertices                               |
| `copies`       | Solves it for many right-hand sides at once                               |
| `loss`         | The loss, as terms that share no variable and no coordinate               |
| `moves`        | A sample's best move up one piece                                         |
| `stage`        | One term at one decision: its values, pieces and slopes                   |
| `searching`    | Good moves, by turns of moving and solving. They give cuts and atoms      |
| `branching`    | Proves that no move is better, with `cells` and their `minorants`         |
| `listing`      | The same for any cost, if the pieces are few                              |
| `failures`     | Outcomes that have no recourse                                            |
| `affine_rules` | The last resort, where no proof rules those out                           |
| `cuts`         | What stands for the loss in a master                                      |

Both bounds on a decision's worst case are in `certificate/recourse/`.
"""
