cd ~ || exit
