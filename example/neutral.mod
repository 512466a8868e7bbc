ALPHABET: A C G T
ORDER: 0
SUBST_MOD: SSREV
BACKGROUND: 0.300000 0.200000 0.200000 0.300000
RATE_MAT:
  -0.870000    0.110000    0.610000    0.150000
   0.165000   -1.210000    0.130000    0.915000
   0.915000    0.130000   -1.210000    0.165000
   0.150000    0.610000    0.110000   -0.870000
TREE: (((((diver1:0.035,diver2:0.04)divers:0.03,wader:0.07)shore:0.006,(finch:0.08,crow:0.06)perchers:0.025)flock:0.004,((walker1:0.03,walker2:0.045)walkers:0.035,dove:0.075)ground:0.012)ingroup:0.06,(lizard:0.12,turtle:0.09)reptiles:0.06)root;
